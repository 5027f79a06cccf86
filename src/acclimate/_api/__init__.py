"""The public functions and classes, which `acclimate` exports."""
