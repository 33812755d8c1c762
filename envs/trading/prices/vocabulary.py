"""Lists what price files call their columns."""

import difflib
import functools
import re
import unicodedata

# Within a role, an earlier word is a surer sign. Accents, case and punctuation do not count.
_WORDS = {
    "time": "datetime timestamp date time opentime timeopen gmttime localtime tradedate dt t ts "
    "unix epoch day period data datum fecha tarih tanggal ngay zeit uhrzeit hora heure ora czas "
    "tijd дата время 日期 时间 時間 日付 날짜 일자",
    "open": "open opening o op opn first abertura apertura ouverture ouv eröffnung eröffn "
    "eröffnungskurs erster otwarcie öppning åbning açılış pembukaan открытие откр 开盘 开盘价 "
    "開盤 開盤價 始値 시가",
    "high": "high highest h hi hgh max maximum máxima máximo massimo haut plushaut hoch tageshoch "
    "höchst höchstkurs najwyższy hoog hoogste högsta yüksek tertinggi максимум макс 最高 最高价 "
    "最高價 高 高値 고가",
    "low": "low lowest l lo lw min minimum mínima mínimo bas plusbas tief tagestief tiefst "
    "tiefstkurs najniższy laag laagste lägsta düşük terendah минимум мин 最低 最低价 最低價 低 "
    "安値 저가",
    "close": "close closing closelast c cl cls fechamento cierre chiusura clôture fermeture "
    "schluss schlusskurs zamknięcie slot slotkoers stängning kapanış penutupan закрытие закр "
    "收盘 收盘价 收盤 收盤價 收市 終値 종가 last settle settlement último dernier zuletzt "
    "letzter ostatnio laatste senaste şimdi terakhir ltp price kurs cours precio preço prezzo цена",
    "volume": "volume vol v realvolume volumen volumi wolumen volym hacim stück stücke "
    "totaltradedquantity sharestraded quantity qty объём 成交量 交易量 出来高 거래량 tickvol "
    "tickvolume",
    "adjusted": "adjclose adjustedclose closeadj closeadjusted adjclosing cierreajustado "
    "fechamentoajustado 調整後終値",
}
_CLOCK_WORDS = "time zeit uhrzeit hora heure ora czas tijd время 时间 時間"
PRICE_ROLES = ("open", "high", "low", "close")

# "AAPL.Close" and "Close (USD)" are closes. With any of these words, it is something else.
_QUALIFIERS = (
    "prev previous prior adj adjusted change chg pct return interest int ma sma ema avg average "
    "52w 52 week year area band time date taker quote anterior"
)
# A column under one of these is the volume, and is also kept under its own heading.
_RARE_VOLUME_WORDS = (
    "noofshares numberofshares shares tradedshares tottrdqty ttltrdqnty ttltradgvol contracts "
    "noofcontracts khốilượng 成交股数 成交股數 売買高"
)
_PART_OF_VOLUME = "buy sell bid ask up down block"
_NOT_VOLUME = "deliverable delivery deliv deli implied"
# Headings of instruments' names. A number that never changes comes before a ticker, which may.
_NAME_WORDS = (
    "permno symbol ticker tic instrument pair stock symbols tickers tickersymbol tckrsymb sym "
    "tscode stockcode code secid sid gvkey ric isin cusip sedol figi asset assetid security "
    "securityid securitiescode instrumentid stockid coin contract market product company fund "
    "uniqueid id name 代码 股票代码 证券代码 銘柄コード 종목코드 тикер"
)
_CODE_PAGES = ("cp1252", "cp1251", "cp1250", "cp1254", "gb18030", "cp932", "cp949")
_DECORATED = 1000  # added to the rank of a word that stands among others


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold().replace("ı", "i")
    letters = (c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", "".join(letters))


_ROLE_OF = {
    "".join(_words(word)): (role, rank)
    for role, words in _WORDS.items()
    for rank, word in enumerate(words.split())
}
_NAME_RANKS = {"".join(_words(word)): rank for rank, word in enumerate(_NAME_WORDS.split())}
_RARE_VOLUMES = {"".join(_words(word)) for word in _RARE_VOLUME_WORDS.split()}


def plain(heading: str) -> str:
    """Returns a heading without its case, accents and punctuation."""
    return "".join(_words(heading))


def has_word(heading: str, words: str) -> bool:
    return not set(words.split()).isdisjoint(_words(heading))


def is_qualified(heading: str) -> bool:
    return has_word(heading, _QUALIFIERS)


def name_rank(heading: str) -> int | None:
    """Returns how surely a heading is that of instruments' names: the lower, the surer."""
    return _NAME_RANKS.get(plain(heading))


def exact_role(heading: str) -> str | None:
    """Returns the role of a heading that holds no other word."""
    return _ROLE_OF.get(plain(heading), (None,))[0]


def role_of(heading: str) -> str | None:
    return (ranked_role(heading) or (None,))[0]


@functools.lru_cache(2**13)
def ranked_role(heading: str) -> tuple[str, int] | None:
    """Returns the role that a heading suggests, and a rank: the lower, the surer."""
    words = _words(heading)
    if "%" in heading:
        return None
    for kept in (words, [word for word in words if word != "price" and not word.isdigit()]):
        if found := _ROLE_OF.get("".join(kept)):
            return found
    known = [_ROLE_OF[word] for word in words if len(word) > 2 and word in _ROLE_OF]
    if any(role == "time" for role, _ in known):
        return "time", _DECORATED + ("close" in words)
    if {"adj", "adjusted"} & set(words) and "close" in words:
        return "adjusted", _DECORATED
    if not known or set(words) & set(_QUALIFIERS.split()):
        return None
    # In "Opening Price USD" the first meaning is the one; "price" alone would mean the close.
    role, rank = min(known, key=lambda meaning: meaning[1])
    return role, _DECORATED + rank


def volume_rank(heading: str) -> int | None:
    """Returns how surely a heading names the whole volume traded: the lower, the surer."""
    words = _words(heading)
    if "%" in heading or set(words) & set(_NOT_VOLUME.split()):
        return None
    if found := ranked_role(heading):
        is_part = set(words) & set(_PART_OF_VOLUME.split())
        return found[1] + 2 * _DECORATED * bool(is_part) if found[0] == "volume" else None
    name = "".join(words)
    is_misspelt = len(name) < 8 and difflib.SequenceMatcher(None, name, "volume").ratio() >= 0.8
    return 2 * _DECORATED if is_misspelt or name in _RARE_VOLUMES else None


def names_clock(heading: str) -> bool:
    return plain(heading) in _CLOCK_WORDS.split()


def count_roles(headings: list[str]) -> int:
    return len(set(map(role_of, headings)) - {None})


def likeliest_code_page(content: bytes) -> str:
    """Returns the national code page in which a file's start has the most price headings.

    The pages all agree on digits, so a price file has too few words for a general detector.
    """
    head = content[:2000]

    def count_in(page: str) -> int:
        return count_roles(re.split(r"[,;|\t\r\n]", head.decode(page, "replace")))

    return _CODE_PAGES[0] if head.isascii() else max(_CODE_PAGES, key=count_in)
