"""The features that labelling uses unless told otherwise. docs/method.md has the comparison."""

FEATURES = {"backbone": "xclip+motion", "framing": "whole", "frames": 8}
