"""Turns a formula as a person types it into the form that a file stores, and refuses one that Excel would not open."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from chital_cli import InputError
from openpyxl.formula.tokenizer import Token as Lexeme
from openpyxl.formula.tokenizer import Tokenizer, TokenizerError

from chital_workbook.references import TOKEN, Token, is_external, quote, replace_group, rewrite, sheet_of

MAX_LENGTH = 8192
# A file names the functions that came after Excel 2007 with `_xlfn.` in front. Without it, Excel shows #NAME?.
PREFIXED = re.compile(
    r"""ACOTH?|AGGREGATE|ARABIC|ARRAYTOTEXT|BASE|BETA\.(DIST|INV)|BINOM\.(DIST|DIST\.RANGE|INV)
    |BIT(AND|LSHIFT|OR|RSHIFT|XOR)|(CEILING|FLOOR)\.(MATH|PRECISE)|(CHISQ|F)\.((DIST|INV)(\.RT)?|TEST)|COMBINA|CONCAT
    |CONFIDENCE\.(NORM|T)|COTH?|(COVARIANCE|STDEV|VAR)\.[PS]|CSCH?|DAYS|DECIMAL|ENCODEURL|(ERFC?|GAMMALN)\.PRECISE
    |(EXPON|HYPGEOM|NEGBINOM|POISSON|WEIBULL)\.DIST|FILTERXML|FORECAST\.(ETS(\.\w+)?|LINEAR)|FORMULATEXT|GAMMA|GAUSS
    |(GAMMA|LOGNORM|NORM|NORM\.S)\.(DIST|INV)|IFNA|IFS|IMAGE|IM(COSH|COT|CSCH?|SECH?|SINH|TAN)|ISFORMULA|ISOWEEKNUM
    |MAXIFS|MINIFS|MODE\.(MULT|SNGL)|MUNIT|NUMBERVALUE|PDURATION|(PERCENTILE|PERCENTRANK|QUARTILE)\.(EXC|INC)
    |PERCENTOF|PERMUTATIONA|PHI|RANK\.(AVG|EQ)|REGEX(EXTRACT|REPLACE|TEST)|RRI|SECH?|SHEETS?|SKEW\.P|SWITCH
    |T\.(DIST(\.2T|\.RT)?|INV(\.2T)?|TEST)|TEXT(AFTER|BEFORE|JOIN)|UNICHAR|UNICODE|VALUETOTEXT|WEBSERVICE|XLOOKUP
    |XMATCH|XOR|Z\.TEST|DETECTLANGUAGE|TRANSLATE""",
    re.VERBOSE,
)
# These spill over a number of cells that only Excel can work out, or need their variables encoded.
DYNAMIC = re.compile(
    r"BYCOL|BYROW|CHOOSECOLS|CHOOSEROWS|DROP|EXPAND|FILTER|GROUPBY|HSTACK|LAMBDA|LET|MAKEARRAY|MAP|PIVOTBY|RANDARRAY"
    r"|REDUCE|SCAN|SEQUENCE|SORT|SORTBY|STOCKHISTORY|TAKE|TEXTSPLIT|TOCOL|TOROW|TRIMRANGE|UNIQUE|VSTACK|WRAPCOLS"
    r"|WRAPROWS"
)
# The least and the most arguments of common functions. Excel takes a file with any other number for damaged, while
# LibreOffice calculates it, or gives an error that IFERROR hides.
ARGUMENT_COUNTS = {
    name: counts
    for counts, names in {
        (1, 1): "ABS DAY INT ISBLANK ISERROR ISNA ISNUMBER ISTEXT LEN LOWER MONTH NOT SQRT TRIM UPPER VALUE YEAR",
        (1, 2): "LEFT RIGHT WEEKDAY",
        (2, 2): "CEILING COUNTIF EDATE EOMONTH FLOOR IFERROR IFNA LARGE MOD ROUND ROUNDDOWN ROUNDUP SMALL TEXT",
        (2, 3): "AVERAGEIF FIND IF LOOKUP MATCH NETWORKDAYS RANK SEARCH SUMIF WORKDAY",
        (2, 4): "INDEX",
        (2, 255): "CHOOSE COUNTIFS IFS SUBTOTAL",
        (3, 3): "DATE DATEDIF MID TIME",
        (3, 4): "HLOOKUP SUBSTITUTE VLOOKUP",
        (3, 5): "OFFSET",
        (3, 255): "AVERAGEIFS MAXIFS MINIFS SUMIFS TEXTJOIN",
    }.items()
    for name in names.split()
}
ADVICE = "use INDEX/MATCH, SUMIFS, SUMPRODUCT or a helper column"


@dataclass(frozen=True)
class Formula:
    """Marks a formula among data, where plain text is never taken for one. `{row}` stands for the cell's own row."""

    text: str
    array: bool = False


def plain_name(function: str) -> str:
    return re.sub(r"(?i)_xl\w+\.", "", function).upper()


def functions_in(formula: str) -> set[str]:
    return {token["function"] for token in TOKEN.finditer(formula) if token["function"]}


def stored_form(text: str, sheets: Collection[str], table: str | None) -> str:
    """`table` names the table that the cell is in, to which a bare `[@Price]` refers."""
    known = {name.casefold() for name in sheets}

    def refusal(cause: str) -> InputError:
        return InputError(f"the formula {text[:200]} {cause}")

    def store(token: Token) -> str | None:
        if token["function"]:
            name = plain_name(token["function"])
            if DYNAMIC.fullmatch(name):
                raise refusal(f"uses {name}, which cannot be written or calculated here; {ADVICE}")
            return f"_xlfn.{name}" if PREFIXED.fullmatch(name) else token[0].upper()
        if token["columns"]:
            if not (token["table"] or table):
                raise refusal("refers to another file, or to a table's column without the table's name")
            this_row = re.fullmatch(r"\[@(.*)\]", token["columns"])
            if not this_row:
                return f"{token['table'] or table}{token['columns']}"
            column = this_row[1] if this_row[1].startswith("[") else f"[{this_row[1]}]"
            return f"{token['table'] or table}" + (f"[[#This Row],{column}]" if this_row[1] else "[#This Row]")
        sheet = sheet_of(token)
        if sheet and is_external(token) and not re.match(r"\[\d+\]", sheet):
            raise refusal("refers to another file; copy the data into a sheet of this one")
        if not sheet or is_external(token):
            return None
        if not {name.casefold() for name in sheet.split(":")} <= known:
            raise refusal(f"names the sheet {sheet!r}, but the sheets are: {', '.join(map(quote, sheets))}")
        return replace_group(token, "sheet", quote(sheet))

    formula = rewrite(text.strip().removeprefix("=").strip(), store)
    if fault := syntax_fault(formula):
        raise refusal(fault)
    return formula


def syntax_fault(formula: str) -> str | None:
    if len(formula) > MAX_LENGTH:
        return f"is longer than {MAX_LENGTH} characters"
    if any(len(token["text"] or "") > 255 for token in TOKEN.finditer(formula)):
        return "has a text of more than 255 characters; put the text in a cell"
    # Operands are reduced to a letter, so that only the formula's own punctuation is left to check.
    outline = rewrite(formula, lambda token: token["function"] or token["name"] or "x")
    if stray := re.search(r"[，（）：；“”‘’＝＋－×÷＊！]", outline):
        return f"has the full-width or typographic character {stray[0]}; type it in ASCII"
    outline = re.sub(r"\{[-+\w.,; ]+\}", "x", outline)
    if stray := re.search(r"""[;"'!#@$\[\]{}]|==|\*\*""", outline):
        return f"has a stray {stray[0]}"
    try:
        lexemes = [lexeme for lexeme in Tokenizer(f"={outline}").items if lexeme.type != Lexeme.WSPACE]
    except (TokenizerError, IndexError):
        return "has unbalanced brackets"
    calls: list[tuple[str, int]] = []
    after_value = after_operator = False
    for lexeme in lexemes:
        starts_value = lexeme.type == Lexeme.OPERAND or lexeme.subtype == Lexeme.OPEN
        if after_value and starts_value and not lexeme.value.startswith(":"):
            return "lacks an operator or a comma between two values"
        needs_value = lexeme.type in (Lexeme.OP_IN, Lexeme.OP_POST)
        ends_argument = lexeme.type == Lexeme.SEP or lexeme.subtype == Lexeme.CLOSE
        if (needs_value and not after_value) or (ends_argument and after_operator):
            return f"lacks a value before {lexeme.value}"
        if lexeme.subtype == Lexeme.OPEN:
            calls.append((lexeme.value[:-1], 1))
        elif lexeme.value == ",":
            if not calls:
                return "has a comma outside any function"
            calls[-1] = (calls[-1][0], calls[-1][1] + 1)
        elif lexeme.subtype == Lexeme.CLOSE:
            name, arguments = calls.pop()
            least, most = ARGUMENT_COUNTS.get(plain_name(name), (arguments, arguments))
            if not least <= arguments <= most:
                return f"gives {plain_name(name)} too {'few' if arguments < least else 'many'} arguments"
        after_value = lexeme.type in (Lexeme.OPERAND, Lexeme.OP_POST) or lexeme.subtype == Lexeme.CLOSE
        after_operator = lexeme.type in (Lexeme.OP_IN, Lexeme.OP_PRE)
    if calls:
        return "has unbalanced brackets"
    return None if after_value else "is incomplete"
