"""What a run says of itself: its metrics, its final test and its diagnosis."""
