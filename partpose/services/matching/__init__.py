"""What both sensors share: the MRF, pair voting and the joint choice."""
