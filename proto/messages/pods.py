"""What clients that submit pods say, and what they hear."""
