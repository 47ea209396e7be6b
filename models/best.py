from models.protonet import ProtoNet as Best
