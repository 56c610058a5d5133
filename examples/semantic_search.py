"""Search the Python reference by meaning. It needs `pip install sentence-transformers`."""

import re
from pathlib import Path
from pydoc_data.topics import topics

from sentence_transformers import SentenceTransformer

import nearkin

model, path = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"), Path("python.nearkin")

if not path.exists():  # Later runs start from the file.
    page_of = {
        sentence: page
        for page, text in sorted(topics.items(), key=lambda topic: -len(topic[1]))
        for paragraph in text.split("\n\n")
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", " ".join(paragraph.split()))
        if re.fullmatch(r"[A-Z][^>=]{40,200}\.", sentence)
    }
    index = nearkin.Index.empty(384, "cosine")
    sentences, pages = list(page_of), list(page_of.values())
    index.upsert(sentences, model.encode(sentences), fields={"page": pages})
    index.prepare(k=3).save(path)

index = nearkin.Index.load(path, mmap=True)
question = model.encode("How can I make sure that cleanup code always runs?")

for where in (None, {"page": ["with", "context-managers"]}):
    found = index.query(question, k=3, where=where)
    print(f"Among {where or 'all'}:")
    for distance, sentence in zip(found.distances[0], found.keys[0], strict=True):
        print(f"  {distance:.2f}  {sentence}")
