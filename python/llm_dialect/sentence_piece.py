"""Reads a SentencePiece model as the tokenizer that transformers makes of it."""

from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from llm_dialect import added_tokens
from llm_dialect.support import Error, read_bytes

_SPACE = "▁"
_Piece = ModelProto.SentencePiece


def read(file: Path, config: dict[str, Any], added: dict[str, Any]) -> Tokenizer:
    """`config` and `added` hold tokenizer_config.json and added_tokens.json."""
    try:
        proto = ModelProto.FromString(read_bytes(file))
    except DecodeError as error:
        raise Error(f"{file} is not a SentencePiece model: {error}") from error
    if not proto.pieces or not proto.HasField("normalizer_spec"):
        raise Error(f"{file} is empty or cut off")
    if proto.trainer_spec.treat_whitespace_as_suffix:
        raise Error(f"{file} sets treat_whitespace_as_suffix, which is not supported")
    try:
        tokenizer = Tokenizer(_make_model(proto))
        _add_text_steps(tokenizer, proto, config)
        _add_tokens(tokenizer, proto, config, added)
    except Exception as error:  # The library raises nothing narrower.
        raise Error(f"{file} and its settings are not a valid tokenizer: {error}") from error
    return tokenizer


def _make_model(proto: Any) -> models.Model:
    spec = proto.trainer_spec
    if spec.model_type == TrainerSpec.UNIGRAM:
        scores = [(piece.piece, piece.score) for piece in proto.pieces]
        return models.Unigram(scores, spec.unk_id, spec.byte_fallback)
    if spec.model_type != TrainerSpec.BPE:
        raise ValueError(f"its type is {TrainerSpec.ModelType.Name(spec.model_type)}")
    # SentencePiece joins whichever neighbours make the piece with the best score.
    ids = {piece.piece: number for number, piece in enumerate(proto.pieces)}
    ranked = sorted((p for p in proto.pieces if p.type == _Piece.NORMAL), key=lambda p: -p.score)
    halves = ((p.piece[:cut], p.piece[cut:]) for p in ranked for cut in range(1, len(p.piece)))
    merges = [(left, right) for left, right in halves if left in ids and right in ids]
    unknown = proto.pieces[spec.unk_id].piece
    return models.BPE(
        ids, merges, unk_token=unknown, fuse_unk=True, byte_fallback=spec.byte_fallback
    )


def _add_text_steps(tokenizer: Tokenizer, proto: Any, config: dict[str, Any]) -> None:
    spec = proto.normalizer_spec
    steps: list[normalizers.Normalizer] = []
    if spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(spec.precompiled_charsmap))
    if spec.remove_extra_whitespaces:
        steps.append(normalizers.Replace(Regex(r"\A +| +\z| +(?= )"), ""))
    tokenizer.normalizer = normalizers.Sequence(steps)

    has_prefix = _get_flag(config, "add_prefix_space", spec.add_dummy_prefix)
    # A legacy tokenizer also puts a space after each added token.
    scheme = "always" if _get_flag(config, "legacy", False) else "first"
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(
        _SPACE, scheme if has_prefix else "never", split=False
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace(_SPACE, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=int(has_prefix)),
        ]
    )


def _add_tokens(
    tokenizer: Tokenizer, proto: Any, config: dict[str, Any], added: dict[str, Any]
) -> None:
    tokens = {
        number: AddedToken(piece.piece, normalized=False, special=piece.type != _Piece.USER_DEFINED)
        for number, piece in enumerate(proto.pieces)
        if piece.type in (_Piece.UNKNOWN, _Piece.CONTROL, _Piece.USER_DEFINED)
    }
    tokens |= added_tokens.read(config, added)
    for number, token in sorted(tokens.items()):
        tokenizer.add_tokens([token])
        if tokenizer.token_to_id(token.content) != number:
            raise ValueError(f"the added token {token.content!r} cannot have the id {number}")

    def find_end(key: str, default: bool, number: int) -> dict[str, int]:
        is_added = _get_flag(config, key, default) and number >= 0
        return {proto.pieces[number].piece: number} if is_added else {}

    first = find_end("add_bos_token", True, proto.trainer_spec.bos_id)
    last = find_end("add_eos_token", False, proto.trainer_spec.eos_id)
    tokenizer.post_processor = processors.TemplateProcessing(
        [*first, "$A", *last], special_tokens=list((first | last).items())
    )


def _get_flag(config: dict[str, Any], key: str, default: bool) -> bool:
    return default if config.get(key) is None else bool(config[key])
