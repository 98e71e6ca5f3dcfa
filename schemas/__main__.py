"""`python -m schemas` writes the files again."""

from schemas.documents import FOLDER, documents

for name, text in documents().items():
    (FOLDER / name).write_text(text)
