"""A value for one buffer, made to fit a rule's steps."""

from random import Random

from . import regex
from .rule import Content, Number, Pcre, Size, Step

ATTEMPTS = 6
LONGEST = 20_000


class Draft:
    """Bytes that are placed one step after another. What lies between them is filler."""

    def __init__(self, rng: Random, slack: int) -> None:
        self.rng, self.slack, self.data, self.cursor = rng, slack, bytearray(), 0

    def reach(self, end: int) -> None:
        self.data += bytes(self.rng.choices(regex.PLAIN, k=min(end, LONGEST) - len(self.data)))

    def put(self, at: int, data: bytes) -> int:
        at = min(max(at, 0), LONGEST)
        self.reach(at)
        self.data[at : at + len(data)] = data
        return at + len(data)

    def add(self, step: Step) -> None:
        if isinstance(step, Content):
            self.add_content(step)
        elif isinstance(step, Pcre):
            self.add_pcre(step)
        elif isinstance(step, Number):
            end = self.put(step.offset + self.cursor * step.is_relative, step.data)
            self.cursor = self.cursor if step.jump is None else end + step.jump
        else:
            self.reach(step.least + self.cursor * step.is_relative)

    def add_content(self, content: Content) -> None:
        modifiers, data = content.modifiers, content.data
        is_relative = "distance" in modifiers or "within" in modifiers
        first = max(self.cursor + modifiers.get("distance", 0) if is_relative else modifiers.get("offset", 0), 0)
        span = modifiers.get("within", modifiers.get("depth"))
        at = self.data.find(data, first, None if span is None else first + span)
        if at < 0:
            at = max(first, len(self.data)) + self.rng.randint(0, self.slack)
            at = at if span is None else min(at, first + span - len(data))
        self.cursor = self.put(at, data)

    def add_pcre(self, pcre: Pcre) -> None:
        pattern = regex.compile_pcre(pcre.pattern, pcre.flags)
        if pattern is None:
            return
        base = self.cursor if "R" in pcre.flags else 0
        if (end := regex.search(pattern, bytes(self.data[base:]))) is not None:
            self.cursor = base + end
        else:
            is_anchored = pcre.pattern.startswith(b"^") and "m" not in pcre.flags
            self.cursor = self.put(base if is_anchored else len(self.data), regex.sample(pattern, self.rng))

    def misses(self, steps: list[Step]) -> int:
        """Roughly how many of the steps fail, now that later ones may have spoilt them."""
        count = 0
        for step in steps:
            if isinstance(step, Content):
                count += not (self.data.endswith(step.data) if "endswith" in step.modifiers else step.data in self.data)
            elif isinstance(step, Pcre) and "R" not in step.flags:
                pattern = regex.compile_pcre(step.pattern, step.flags)
                count += pattern is not None and regex.search(pattern, bytes(self.data)) is None
            elif isinstance(step, Size) and not step.is_relative:
                count += len(self.data) != step.least
        return count


def make(steps: list[Step], rng: Random, slack: int) -> bytes:
    """Up to `slack` bytes of filler go before each content that may be anywhere."""
    steps = sorted(steps, key=lambda step: isinstance(step, Size) and not step.is_relative)
    whole = [step for step in steps if isinstance(step, Pcre) and "R" not in step.flags]
    drafts = []
    for attempt in range(ATTEMPTS):
        draft = Draft(rng, slack if attempt < 2 else 0)
        # A pattern often spells out what the contents only hint at, so every other attempt starts from it.
        for step in [*whole[: attempt % 2], *steps]:
            draft.add(step)
        drafts.append((draft.misses(steps), bytes(draft.data)))
        if drafts[-1][0] == 0:
            break
    return min(drafts, key=lambda draft: draft[0])[1]
