"""Model-written sentences, for what must run an encoder on ordinary text and may not read a user's."""

SENTENCES = (
    "Great.",
    "It broke within a week, and nobody answered our letters.",
    "The soup was fine, but the bread was awful.",
    "Troops opened fire on the convoy as it left the city on Tuesday.",
    "Who wrote the first dictionary of English?",
    "The patch went in at 09:30 and the build has been great since.",
    "Binding of the receptor inhibits expression of IL-2 in T cells.",
    "A poor script, saved by two wonderful actors.",
    "The company hired 300 people after it bought its largest rival.",
    "She ordered a café crème in Zürich and paid €4.50 [SEP] 東京.",
    "Water expands when it freezes.",
    "I would not buy this again",
    "Two children are playing with a dog in the snow.",
    "The storm hit the coast overnight, and thousands went without power.",
    "How do I reset my password?",
    "Comfortable, warm and well made: the best coat I have owned.",
)
