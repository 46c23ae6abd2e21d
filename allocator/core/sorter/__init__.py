"""The fair order of claimants: one walk of the role tree, with DRF or chance choosing among siblings."""
