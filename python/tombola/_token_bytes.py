"""Reads the text of a vocabulary from a Hugging Face tokenizer."""

import re
from typing import Any

from tombola._errors import InvalidArgumentError


def _byte_level_alphabet() -> dict[int, int]:
    """Byte-level BPE shows a printable byte as itself, and numbers the others from U+0100."""
    hidden = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    return {256 + index: byte for index, byte in enumerate(hidden)}


def token_bytes(tokenizer: Any) -> list[bytes]:
    """The bytes of each token of a byte-level or SentencePiece tokenizer, for `Vocabulary.text`.

    Special tokens have none.
    """
    decoder = str(getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None))
    byte_level = "ByteLevel" in decoder
    if not byte_level and "\u2581" not in decoder:
        raise InvalidArgumentError("tokenizer: must be byte-level BPE or SentencePiece")
    alphabet = _byte_level_alphabet()
    added = tokenizer.added_tokens_decoder
    ids = tokenizer.get_vocab()
    text = [b""] * (max(ids.values()) + 1)
    for piece, token in ids.items():
        if token in added:
            text[token] = b"" if added[token].special else piece.encode()
        elif byte_level:
            text[token] = piece.translate(alphabet).encode("latin-1", "replace")
        elif re.fullmatch("<0x[0-9A-F]{2}>", piece):
            text[token] = bytes.fromhex(piece[3:5])
        else:
            text[token] = piece.replace("\u2581", " ").encode()
    return text
