"""Files with a preamble, or with several rows between the names and the data."""

import pytest

from structsearch.errors import InputError

LEVELS = [1.5 + index * index for index in range(8)]
DATED_ROWS = "".join(f"2020-01-{index + 13} 10:00:00,{index % 3},{level}\n" for index, level in enumerate(LEVELS))
NUMBER_ROWS = "".join(f"{index / 2},{index % 3},{level}\n" for index, level in enumerate(LEVELS))
NAMES = "time,flow,level\n"
REFERENCE_PREAMBLE = (
    "Reference data\nName:   Trial\n\nData:   1 Response (level)\n        2 Predictors\n        8 Observations\n\n"
    + "The readings were taken by hand.\n" * 40
    + "        Start 1     Start 2\n  b1 =   500         250\n  b2 =   0.1         0.5\n\nResidual:   1.2E-01\n\n"
)
FILES = {
    "TOA5": '"TOA5","north","CR1000","E12","Std.32","CPU:a.CR1","567","Hourly"\n'
    + f'{NAMES}"TS","RN","m"\n"","Smp","Avg"\n{DATED_ROWS}',
    "field formats": f"# Record\n#\n{NAMES}10d,8n,8s\n{DATED_ROWS}".replace(",", "\t"),
    "types": f"{NAMES}float,float,float\n{NUMBER_ROWS}",
    "four descriptions": f"{NAMES}s,l/s,m\nclock,meter,gauge\nraw,raw,raw\ndouble,int,double\n{NUMBER_ROWS}",
    "channel settings above dates": f"{NAMES}Serial,1234,1235\n{DATED_ROWS}",
    "channel settings above numbers": f"{NAMES}Unit,l/s,m\nGain,1,10\nOffset,0,0.5\n{NUMBER_ROWS}",
    "channel settings above the names": f"Serial,1234,1235\nHeight,10,20\n{NAMES}{DATED_ROWS}",
    "comments": f"{NAMES}# calibrated in May\n[Data]\n{NUMBER_ROWS}",
    "key-value preamble": "Logger\nVersion,2\nChannels,2,\nRate,0.5,Hz,fixed\n***End***\n" + NAMES + NUMBER_ROWS,
    "free text": REFERENCE_PREAMBLE + f"Data: {NAMES}{NUMBER_ROWS}".replace(",", "    "),
    "names in a comment": f"% {NAMES}{NUMBER_ROWS}".replace(",", " "),
}


@pytest.mark.parametrize("layout", FILES)
def test_a_logger_file_is_read_without_options(read_content, layout):
    table = read_content(FILES[layout])
    assert list(table.frame) == ["time", "flow", "level"]
    assert table.frame["level"].tolist() == LEVELS
    assert not table.column_errors


@pytest.mark.parametrize("layout", FILES)
def test_first_data_row_selects_the_same_table(read_content, layout):
    table = read_content(FILES[layout], first_data_row=FILES[layout].count("\n") - len(LEVELS) + 1)
    assert table.frame.equals(read_content(FILES[layout]).frame)


def test_units_come_from_the_row_that_has_them(read_content):
    assert read_content(f"{NAMES},Smp,Avg\ns,l/s,m\n{NUMBER_ROWS}").units == {"time": "s", "flow": "l/s", "level": "m"}


def test_a_single_word_above_numbers_suggests_first_data_row(read_content):
    content = f"{NAMES}Gain,1,10\n{NUMBER_ROWS}"
    assert read_content(content).column_errors["time"].endswith("give --first-data-row 3.")
    assert read_content(content, first_data_row=3).frame["level"].tolist() == LEVELS


def test_options_skip_a_preamble_longer_than_the_inspected_rows(read_content):
    content = "key;value;comment\n" * 300 + NAMES + "1,2,3\n" + NUMBER_ROWS
    assert read_content(content, header_row=301, first_data_row=303).frame["level"].tolist() == LEVELS
    assert read_content(content, header_row=0, first_data_row=303).frame["column 3"].tolist() == LEVELS


@pytest.mark.parametrize(
    "options", [{"first_data_row": 50}, {"first_data_row": 0}, {"header_row": 2, "first_data_row": 2}]
)
def test_an_impossible_first_data_row_is_rejected(read_content, options):
    with pytest.raises(InputError, match="--first-data-row is"):
        read_content(NAMES + NUMBER_ROWS, **options)
