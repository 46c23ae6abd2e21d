"""Who holds what: the role tree, with claimants as its leaves, and what each claimant will take."""
