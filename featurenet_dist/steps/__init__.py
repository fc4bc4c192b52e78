"""The steps that `recipes` puts in order. Each file has a step's function, its value and its estimate."""
