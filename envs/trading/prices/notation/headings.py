"""Lists what price files call their columns."""

import difflib
import functools
import re
import unicodedata

# Within a role, an earlier word is a surer sign. Accents, case and punctuation do not count.
_WORDS = {
    "time": "datetime timestamp date time opentime timeopen gmttime localtime tradedate dt t ts "
    "unix epoch day period data datum fecha tarih tanggal ngay zeit uhrzeit hora heure ora czas "
    "tijd дата время 日期 时间 時間 日付 날짜 일자 datadate caldt dlycaldt mthcaldt yyyymmdd "
    "yyyymm windowstart tsevent",
    "open": "open opening o op opn first abertura apertura ouverture ouv eröffnung eröffn "
    "eröffnungskurs erster otwarcie öppning åbning açılış pembukaan открытие откр 开盘 开盘价 "
    "開盤 開盤價 始値 시가 prcod dlyopen",
    "high": "high highest h hi hgh max maximum máxima máximo massimo haut plushaut hoch tageshoch "
    "höchst höchstkurs najwyższy hoog hoogste högsta yüksek tertinggi максимум макс 最高 最高价 "
    "最高價 高 高値 고가 prchd dlyhigh",
    "low": "low lowest l lo lw min minimum mínima mínimo bas plusbas tief tagestief tiefst "
    "tiefstkurs najniższy laag laagste lägsta düşük terendah минимум мин 最低 最低价 最低價 低 "
    "安値 저가 prcld dlylow",
    "close": "close closing closelast c cl cls fechamento cierre chiusura clôture fermeture "
    "schluss schlusskurs zamknięcie slot slotkoers stängning kapanış penutupan закрытие закр "
    "收盘 收盘价 收盤 收盤價 收市 終値 종가 last settle settlement último dernier zuletzt "
    "letzter ostatnio laatste senaste şimdi terakhir ltp price kurs cours precio preço prezzo цена "
    "trdprc prccd prccm dlyclose",
    "volume": "volume vol v realvolume volumen volumi wolumen volym hacim stück stücke "
    "totaltradedquantity sharestraded quantity qty объём 成交量 交易量 出来高 거래량 tickvol "
    "tickvolume tickqty acvoluns cshtrd cshtrm dlyvol mthvol",
    "adjusted": "adjclose adjustedclose closeadj closeadjusted adjclosing cierreajustado "
    "fechamentoajustado 調整後終値 adjprice adjustedprice totreturnindexgrossdvds "
    "totreturnindexnetdvds totalreturnindex",
}
# These count only as a whole heading.
_OTHER_WORDS = {
    "bid": "bid bestbid",
    "ask": "ask bestask offer ofr",
    "size": "size amount tradesize lastsize",
    "return": "return returns ret dlyret mthret totalreturn dailyreturn monthlyreturn",
    "dividend": "dividend dividends div divs divd divcash divamt dividendamount exdividend "
    "cashamount cashdividend cashdividends dividende dividendo dividendos",
    "split": "split splits stocksplit stocksplits splitfactor splitratio splitcoefficient",
    "currency": "currency currencycode ccy crncy curcd curcdd curcdm währung devise moneda",
    "venue": "exchange exch venue mic market series iid",
}
_FILLERS = ("price", "px", "mid")  # "PX_LAST" is "last"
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
_DECORATED = 1000  # added to the rank of a word that stands among others


@functools.lru_cache(2**13)
def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold().replace("ı", "i")
    letters = (c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", "".join(letters))


_ROLE_OF = {
    "".join(_words(word)): (role, rank)
    for role, words in _WORDS.items()
    for rank, word in enumerate(words.split())
}
_OTHER_ROLE_OF = {
    "".join(_words(w)): role for role, own in _OTHER_WORDS.items() for w in own.split()
}
_NAME_RANKS = {"".join(_words(word)): rank for rank, word in enumerate(_NAME_WORDS.split())}
_RARE_VOLUMES = {"".join(_words(word)) for word in _RARE_VOLUME_WORDS.split()}


def plain(heading: str) -> str:
    """Returns a heading without its case, accents and punctuation."""
    return "".join(_words(heading))


def _bare(heading: str) -> str:
    return "".join(w for w in _words(heading) if w not in _FILLERS and not w.isdigit())


def other_role(heading: str) -> str | None:
    """Returns the role of a heading that is not of a bar's own, such as "Dividends"."""
    return None if "%" in heading else _OTHER_ROLE_OF.get(_bare(heading))


def canonical(heading: str) -> str:
    """Returns the plain heading, with "Open Bid" and "bid_o" both as "bidopen"."""
    quote = re.fullmatch("(bid|ask)(.+)|(.+)(bid|ask)", _bare(heading))
    role = quote and _ROLE_OF.get(quote[2] or quote[3], ("",))[0]
    return f"{quote[1] or quote[4]}{role}" if quote and role in PRICE_ROLES else plain(heading)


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
    if found := _ROLE_OF.get(plain(heading)) or _ROLE_OF.get(_bare(heading)):
        return found
    known = [_ROLE_OF[word] for word in words if len(word) > 2 and word in _ROLE_OF]
    if any(role == "time" for role, _ in known):
        return "time", _DECORATED + ("close" in words)
    is_quantmods = re.fullmatch(r"(.*\.)?Adjusted|adjusted", heading)
    if is_quantmods or (has_word(heading, "adj adjusted") and "close" in words):
        return "adjusted", _DECORATED
    if not known or is_qualified(heading):
        return None
    # In "Opening Price USD" the first meaning is the one; "price" alone would mean the close.
    role, rank = min(known, key=lambda meaning: meaning[1])
    return role, _DECORATED + rank


@functools.lru_cache(2**13)
def volume_rank(heading: str) -> int | None:
    """Returns how surely a heading names the whole volume traded: the lower, the surer."""
    if "%" in heading or has_word(heading, _NOT_VOLUME):
        return None
    if found := ranked_role(heading):
        is_part = has_word(heading, _PART_OF_VOLUME)
        return found[1] + 2 * _DECORATED * is_part if found[0] == "volume" else None
    name = plain(heading)
    is_misspelt = len(name) < 8 and difflib.SequenceMatcher(None, name, "volume").ratio() >= 0.8
    return 2 * _DECORATED if is_misspelt or name in _RARE_VOLUMES else None


def is_sure(heading: str) -> bool:
    """Returns whether a heading names a role with no other word beside it."""
    return (ranked_role(heading) or ("", _DECORATED))[1] < _DECORATED


def names_clock(heading: str) -> bool:
    return plain(heading) in _CLOCK_WORDS.split()


def names_ex_date(heading: str) -> bool:
    return has_word(heading, "ex exdate")


def count_roles(headings: list[str]) -> int:
    return len(set(map(role_of, headings)) - {None})
