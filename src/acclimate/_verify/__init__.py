"""verify.csv: drawing target texts for the user to label, reading the labels back, and the verdict from them."""
