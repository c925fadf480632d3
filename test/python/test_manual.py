"""The manual's commands run and print what it shows, and its links lead somewhere."""

import os
import re
import sys
from pathlib import Path

from harness import BIN, ROOT, gpu_env, run

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEXT = "--- next block ---"


def run_blocks(commands, tmp_path):
    """Runs the blocks in one shell, in a folder that looks like the checkout. Gives each output."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").symlink_to(BIN.parent)
    path = os.pathsep.join([str(BIN), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = gpu_env() | {"PATH": path, "TMPDIR": str(tmp_path)}
    script = 'cd "$TMPDIR"\n' + f"echo '{NEXT}'\n".join(f"{{\n{c}}} 2>&1\n" for c in commands)
    result = run(["bash", "-euo", "pipefail", "-c", script], env=env, timeout=300)
    return result.stdout.split(NEXT)


def test_tutorial(tmp_path):
    steps = []
    for language, text in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text()):
        if language == "sh":
            steps.append((text, []))
        else:
            steps[-1][1].extend(text.splitlines())
    outputs = run_blocks([commands for commands, _ in steps], tmp_path)

    for (commands, shown), output in zip(steps, outputs, strict=True):
        lines = map(str.strip, output.splitlines())
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("...")))
            # Each search goes on where the last one ended.
            assert any(re.fullmatch(pattern, x) for x in lines), (
                f"{commands}lacks {line}:\n{output}"
            )


def test_the_layer_of_the_readme(tmp_path):
    blocks = BLOCK.findall((ROOT / "README.md").read_text())
    (commands,) = (text for _, text in blocks if "--function layer" in text)
    assert run_blocks([commands], tmp_path) == ["y.npy matches NumPy\n"]


def test_links():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]:
        text = re.sub(r"`[^`\n]*`", "code", BLOCK.sub("", page.read_text()))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
