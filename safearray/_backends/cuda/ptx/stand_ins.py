"""Values that a check may read in the place of a kernel's products.

The assembler fuses a product into a sum, or into a product with a power of two, only if nothing
else reads it. That changes the rounding, so a check that read it would change the kernel's bits.
Approximate quotients end in such a product too.
"""

from safearray._backends.cuda.ptx.formats import (
    F32,
    F64,
    Floats,
    Format,
    ends_in_product,
    result_format,
)
from safearray._backends.cuda.ptx.syntax import Instruction, Operand
from safearray._backends.cuda.ptx.tags import Writer

ROUNDINGS = {"rm", "rn", "rp", "rz"}
_JUST_OVER_ONE = {F32: "0f3F800001", F64: "0d3FF0000000000001"}
FOLDED = "abs", "mov", "neg"  # the assembler folds these into the instruction that reads them
_DEEPEST = 8


def is_fusible(instruction: Instruction) -> bool:
    """Whether an instruction is a product of floats that has no rounding of its own."""
    is_plain = instruction.name == "mul" and ROUNDINGS.isdisjoint(instruction.modifiers)
    return (is_plain and result_format(instruction) is not None) or ends_in_product(instruction)


class StandIns:
    """Each method writes its lines before the instruction, and returns None if it has no value."""

    def __init__(self, writer: Writer, floats: Floats) -> None:
        self._writer, self._floats = writer, floats

    def of_result(self, instruction: Instruction, format: Format) -> str | None:
        """A register that will be as finite as an instruction's result."""
        if self._may_fuse(instruction, _DEEPEST):
            return self._again(instruction, format, _DEEPEST)
        return instruction.operands[0].text if instruction.operands[0].register else None

    def of_product(
        self, instruction: Instruction, format: Format, depth: int = _DEEPEST
    ) -> str | None:
        """The same for the product of its first two operands."""
        first, second = (self._of_operand(x, format, depth) for x in instruction.operands[1:3])
        if format not in _JUST_OVER_ONE or first is None or second is None:
            return None
        # A product that rounds towards zero is never taken for the kernel's own.
        kind, flush = f"b{format.bits}", ".ftz" * ("ftz" in instruction.modifiers)
        product = self._writer.new(f"mul.rz{flush}.{format.scalar}", first, second, kind=kind)
        return self._writer.new(
            f"mul.rn.{format.scalar}", product, _JUST_OVER_ONE[format], kind=kind
        )

    def _definition(self, operand: Operand) -> Instruction | None:
        steps = self._floats.definitions[operand.register] if operand.register else []
        return steps[0] if len(steps) == 1 else None

    def _may_fuse(self, instruction: Instruction | None, depth: int) -> bool:
        if instruction is None:
            return False
        if instruction.name in FOLDED:
            return depth > 0 and self._may_fuse(
                self._definition(instruction.operands[1]), depth - 1
            )
        return is_fusible(instruction)

    def _again(self, instruction: Instruction, format: Format, depth: int) -> str | None:
        if not depth or ends_in_product(instruction) or format not in _JUST_OVER_ONE:
            return None
        if instruction.name == "mul":
            return self.of_product(instruction, format, depth - 1)
        value = self._of_operand(instruction.operands[1], format, depth - 1)
        opcode = f"{instruction.name}.{format.scalar}"
        return value and self._writer.new(opcode, value, kind=f"b{format.bits}")

    def _of_operand(self, operand: Operand, format: Format, depth: int) -> str | None:
        step = self._definition(operand)
        if step is None or not self._may_fuse(step, _DEEPEST) or not self._is_only_scaled(step):
            return operand.text
        is_steady = all(len(self._floats.definitions[r]) == 1 for r in step.sources)
        return self._again(step, format, depth) if is_steady else None

    def _is_only_scaled(self, step: Instruction) -> bool:
        """Whether a product could be fused although it is no term of a sum."""
        uses = [use for register in step.results for use in self._floats.uses[register]]
        if step.name in FOLDED or any(use.name in FOLDED for use in uses):
            return True
        operands = [x for each in (step, *uses) for x in each.operands[1:3]]
        return any(map(self._floats.literal, operands))
