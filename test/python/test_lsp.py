"""llm-lsp-server, driven as an editor drives it."""

import json
import re

from harness import ROOT, tool


def test_diagnostics_and_hover():
    text = (ROOT / "examples" / "attention.mlir").read_text()
    lines = text.splitlines()
    (line,) = (number for number, words in enumerate(lines) if "llm.rope" in words)

    def opened(uri, content):
        document = {"uri": uri, "languageId": "mlir", "version": 1, "text": content}
        return {"method": "textDocument/didOpen", "params": {"textDocument": document}}

    position = {"line": line, "character": lines[line].index("llm.rope")}
    hover = {"textDocument": {"uri": "file:///good.mlir"}, "position": position}
    requests = [
        {"id": 0, "method": "initialize", "params": {"processId": 1, "capabilities": {}}},
        opened("file:///good.mlir", text),
        opened("file:///bad.mlir", text.replace("{base = 1.0e4 : f32}", "")),
        {"id": 1, "method": "textDocument/hover", "params": hover},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = (json.dumps({"jsonrpc": "2.0", **request}) for request in requests)
    stdin = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    output = tool("llm-lsp-server", stdin=stdin).stdout
    _, good, bad, hovered, _ = map(json.loads, re.split(r"Content-Length: \d+", output)[1:])

    assert good["params"]["diagnostics"] == []
    (error,) = bad["params"]["diagnostics"]
    assert error["range"]["start"]["line"] == line
    assert "'llm.rope' op" in error["message"]
    assert "llm.rope" in hovered["result"]["contents"]["value"]
