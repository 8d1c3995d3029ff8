"""Tell spam from sparse word counts, and say which words decided.

uv run python examples/spam_counts.py [FILE, with a label, a tab and a message on each line]

The UCI SMS Spam Collection has that form. With no file, it uses a few messages that a model wrote and labelled.
"""

import sys
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer

from nearwise import Client

MESSAGES = """\
spam\tYou have won a free prize, call now to claim it
spam\tFree entry to our weekly cash draw, text WIN now
spam\tUrgent: claim your cash reward before midnight
spam\tYour number won a holiday voucher, reply to claim
spam\tCheap loans approved today, call this free number
ham\tAre we still on for lunch tomorrow?
ham\tI will be home late, the train is delayed
ham\tCan you pick up some milk on the way home?
ham\tThe meeting moved to ten, see you there
ham\tThanks for dinner, call me when you get in
"""

text = Path(sys.argv[1]).read_text(encoding="utf-8-sig") if len(sys.argv) > 1 else MESSAGES
labels, messages = zip(*(line.split("\t", 1) for line in text.splitlines() if line.strip()), strict=True)
words = CountVectorizer().fit(messages)
new = ["Claim your free cash prize now", "See you at home for dinner"]

with Client() as client:
    settings = {"feature_names": words.get_feature_names_out(), "models": {"bayes": {"kind": "multinomial_nb"}}}
    client.fit("example-messages", words.transform(messages), labels=labels, replace=True, **settings)
    said = client.classify("example-messages", words.transform(new), explain=True)

for message, label, why in zip(new, said.labels, said.explanations, strict=True):
    print(f"{label}: {message}  ({', '.join(each['feature'] for each in why['features'][:3])})")
