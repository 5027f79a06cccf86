"""The papers' own figures, in points: the mean of each row over all its columns."""

# MSP-DA. Table 1's aF1, over bc, cts and wl.
ACE05 = {
    "source-only": 66.3,
    "dann": 63.4,
    "uniform": 52.1,
    "focal": 67.1,
    "class-balanced": 61.0,
    "spl": 64.9,
    "domcls": 63.7,
    "daa": 71.9,
    "msp-da": 72.2,
}
# Tables 3 to 5: F1 over bc and wl.
ACE05_ABLATIONS = {
    (3, "components"): {"no-meta-spl": 66.0, "no-dann": 65.25, "no-pl": 65.65, "random": 64.7, "reversed": 65.6},
    (4, "the age"): {"age-25": 65.25, "age-50": 65.45, "age-75": 66.35, "age-rising": 65.6},
    (5, "layer weights"): {"layers-constant": 65.5, "layers-up": 65.25, "layers-down": 65.25},
}
ACE05_UNABLATED = 70.3
# Table 2's aAcc.
FDU_MTL = {"asp-mtl": 86.1, "daea": 90.2, "source-only": 90.7, "dann": 90.9, "bert-masker": 91.5, "msp-da": 93.0}

# MWR. Tables 3 and 4, by shots: shots-only, fine-tune, merge, rtl, adc, mwr.
MWR_WITHIN = {
    10: (53.49, 53.95, 53.73, 56.53, 54.9, 58.05),
    50: (54.17, 54.55, 53.42, 57.08, 55.23, 58.71),
    100: (56.98, 57.02, 57.04, 59.02, 57.92, 60.44),
    1000: (58.94, 59.81, 58.96, 61.09, 61.47, 62.97),
}
MWR_ACROSS = {
    10: (52.86, 53.26, 53.03, 55.87, 54.88, 57.66),
    50: (53.28, 53.09, 53.01, 56.46, 55.34, 58.67),
    100: (56.17, 56.38, 55.77, 58.12, 57.97, 60.29),
    1000: (57.63, 58.25, 58.02, 60.57, 60.95, 62.02),
}
# Tables 5 to 7: (within a task, across tasks). Table 5's rows are fine-tune, merge, rtl, adc, mwr.
MWR_ARCHITECTURES = {
    "siamese-lstm": ((53.82, 52.73), (53.02, 51.92), (55.22, 54.96), (54.23, 53.99), (56.09, 55.72)),
    "match-pyramid": ((53.94, 53.22), (53.66, 53.52), (55.71, 54.95), (55.12, 54.36), (56.80, 55.92)),
    "bi-encoder": ((54.55, 53.36), (54.41, 53.27), (57.06, 56.45), (55.71, 55.34), (58.70, 58.65)),
}
MWR_ABLATIONS = {
    (6, "the weights' start"): {"mwr:start-random": (54.25, 53.76), "mwr:start-one": (57.96, 57.51)},
    (7, "Reptile in place of MAML"): {"mwr:reptile": (58.28, 58.09)},
}
MWR_UNABLATED = (58.71, 58.67)
