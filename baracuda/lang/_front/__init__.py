"""The front end: an interpreter of syntax trees that folds what is known, and writes IR for the rest."""
