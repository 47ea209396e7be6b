"""Collections: labelled videos or images, however they lie on disk."""
