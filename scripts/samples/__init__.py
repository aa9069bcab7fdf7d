"""Traffic made from rules. It need not be exact, since another sensor says which rules it really matches."""
