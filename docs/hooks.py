"""Lets MkDocs build pages that are written for a reader of the repository."""

import re
from pathlib import Path

from markdown import Extension
from markdown.preprocessors import Preprocessor
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"


class Doctests(Extension, Preprocessor):
    """Fences the `>>>` examples of docstrings, which Markdown would take for quotations."""

    def extendMarkdown(self, md):
        md.preprocessors.register(self, "doctests", 100)

    def run(self, lines):
        fenced = re.sub(r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", "\n".join(lines))
        return fenced.split("\n")


@event_priority(50)
def on_config(config):
    config.markdown_extensions.append(Doctests())


def on_files(files, config):
    text = CHANGELOG.read_text().replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=text))
    return files


def on_page_markdown(markdown, page, **_):
    """The site has no source code, so a link to some becomes its path."""
    markdown = markdown.replace("../CHANGELOG.md", "changelog.md")
    outside = r"\.\./" * (1 + page.file.src_uri.count("/"))

    def as_path(link):
        text, path = link.groups()
        return text if path in text else f"{text} (`{path}`)"

    return re.sub(rf"\[([^\]]+)\]\({outside}([^)]+)\)", as_path, markdown)
