"""Builds C for an 8-bit ATmega with avr-gcc, and runs it in the simavr emulator."""

import re
import subprocess
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np

MICROCONTROLLER = "atmega1284p"
COMPILE_COMMAND = ["avr-gcc", f"-mmcu={MICROCONTROLLER}", "-std=gnu99", "-Os", "-ffunction-sections", "-fdata-sections"]
TIMEOUT_SECONDS = 60

# For each row, it prints the bits of the outputs, the cycles, and the bytes of stack that lost their fill pattern.
_MAIN = Template("""\
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdlib.h>

void $function(const $value_type *inputs, $value_type *outputs);
extern uint8_t __heap_start;
static const uint32_t rows[][$input_count] PROGMEM = {$rows};
static union { uint32_t bits[$input_count + $output_count]; $value_type values[$input_count + $output_count]; } row;
static volatile uint16_t overflow_count;

ISR(TIMER1_OVF_vect) { overflow_count++; }

static void print_number(uint32_t value)
{
    char text[12];
    for (const char *character = ultoa(value, text, 10);; character++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = *character ? *character : '\\n';
        if (!*character)
            break;
    }
}

int main(void)
{
    UCSR0B = _BV(TXEN0);
    TIMSK1 = _BV(TOIE1);
    for (unsigned index = 0; index < sizeof rows / sizeof *rows; index++) {
        volatile uint8_t *byte, *const stack_top = (uint8_t *)SP;
        memcpy_P(row.bits, rows[index], sizeof *rows);
        TCNT1 = overflow_count = 0;
        sei();
        TCCR1B = 1;
        $function(row.values, row.values + $input_count);
        cli();
        const uint16_t ticks = TCNT1;
        const uint32_t cycles = ((uint32_t)overflow_count << 16) + ticks;
        TCCR1B = 0;
        for (byte = &__heap_start; byte < stack_top; byte++)
            *byte = 0xA5;
        $function(row.values, row.values + $input_count);
        for (byte = &__heap_start; *byte == 0xA5; byte++)
            continue;
        for (unsigned k = 0; k < $output_count; k++)
            print_number(row.bits[$input_count + k]);
        print_number(cycles);
        print_number(stack_top - byte + 1);
    }
    sleep_enable();
    sleep_cpu();
}
""")


class AvrRun(NamedTuple):
    outputs: np.ndarray  # (rows, outputs)
    cycle_count: float  # the median for a row
    flash_bytes: int  # of the function, with the library routines that it calls
    ram_bytes: int  # its static data and its stack


def _run_command(directory: Path, *command: str) -> str:
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed: {process.stderr}")
    return process.stdout + process.stderr


def _measure_sections(directory: Path, *arguments: str) -> np.ndarray:
    """Link an empty main with `arguments`, and return the sizes of text, data and bss."""
    (directory / "empty.c").write_text("int main(void) { return 0; }")
    _run_command(directory, *COMPILE_COMMAND, "-Wl,--gc-sections", "empty.c", *arguments, "-lm", "-o", "empty.elf")
    return np.array(_run_command(directory, "avr-size", "empty.elf").splitlines()[1].split()[:3], int)


def run_on_avr(source: Path, function: str, inputs: np.ndarray, output_count: int, *options: str) -> AvrRun:
    """Call `function` of `source` on each row of `inputs`, which are int32 or float32. `options` go to the compiler."""
    directory = source.parent
    rows = ", ".join("{" + ", ".join(f"{bits}UL" for bits in row) + "}" for row in inputs.view(np.uint32).tolist())
    main = _MAIN.substitute(
        function=function,
        value_type="float" if inputs.dtype == np.float32 else "int32_t",
        input_count=inputs.shape[1],
        output_count=output_count,
        rows=rows,
    )
    (directory / "avr_main.c").write_text(main)
    _run_command(directory, *COMPILE_COMMAND, *options, "-c", source.name, "-o", "avr_model.o")
    _run_command(directory, *COMPILE_COMMAND, "-Wl,--gc-sections", "avr_main.c", "avr_model.o", "-lm", "-o", "main.elf")
    printed = _run_command(directory, "simavr", "-m", MICROCONTROLLER, "-f", "16000000", "main.elf")
    numbers = re.findall(r"(?m)^(\d+)\.*$", re.sub(r"\x1b\[\d+m", "", printed))
    table = np.array(numbers, np.uint32).reshape(len(inputs), output_count + 2)
    text, data, bss = _measure_sections(directory, f"-Wl,-u,{function}", "avr_model.o") - _measure_sections(directory)
    return AvrRun(
        outputs=table[:, :output_count].view(inputs.dtype),
        cycle_count=float(np.median(table[:, -2])),
        flash_bytes=int(text + data),
        ram_bytes=int(data + bss + table[:, -1].max()),
    )
