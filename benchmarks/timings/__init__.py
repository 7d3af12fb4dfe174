"""Times each feature through each interface, beside the least that its work could cost."""
