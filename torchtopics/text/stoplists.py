"""Stop lists. The English and Japanese ones hold no subject matter, unlike most published lists for them."""

from functools import cache

_ENGLISH = """
a about above according across actually after afterwards again against ago ah all almost alone along already also
although always am among amongst an and another any anybody anyhow anymore anyone anything anyway anyways anywhere
apparently are around as aside at away back be became because become becomes becoming been before beforehand behind
being below beside besides between beyond both btw but by came can cannot certainly come comes coming could definitely
despite did do does doing done down due during each eg either else elsewhere enough especially etc even ever every
everybody everyone everything everywhere exactly except far few fewer for former formerly from further furthermore gave
get gets getting give given gives giving go goes going gone gonna got gotta gotten had has have having he hello hence
her here hereby herein hers herself hey hi him himself his how however i ie if in indeed inside instead into is it its
itself just kinda knew know knows last later latter least less let lets like likely little lot lots made mainly make
makes making many may maybe me meanwhile merely might mine more moreover most mostly much must my myself namely near
nearly neither never nevertheless next no nobody none nonetheless nor not nothing now nowhere of off often oh ok okay
on once one ones only onto or other others otherwise ought our ours ourselves out outside over own per perhaps please
pretty probably put quite rather re really regarding said same say saying says see seem seemed seeming seems seen
several shall she should simply since so some somebody somehow someone something sometime sometimes somewhat somewhere
soon still such sure take taken takes taking than thank thanks that the their theirs them themselves then there
thereafter thereby therefore therein these they thing things think this those though through throughout thus till to
together too took toward towards under unless unlike until up upon us use used uses using usually various versus very
via vs wanna want wanted wants was way we well went were what whatever when whenever where whereas whereby wherein
wherever whether which whichever while whilst who whoever whole whom whose why will with within without would yeah yes
yet you your yours yourself yourselves
two three four five six seven eight nine ten first second third mr mrs ms dr jr
aint arent cant couldnt didnt doesnt dont hadnt hasnt havent hes im isnt ive shes shouldnt thats theres theyre theyve
wasnt werent weve whats wont wouldnt youd youll youre youve
aren couldn didn doesn hadn hasn isn ll nt shouldn ve wasn weren wouldn
"""

_JAPANESE = """
する ある いる なる できる おる いう 言う いく 行く くる 来る みる 見る 思う やる くれる もらう しまう おく
くださる 下さる いただく 頂く ござる いたす よる つく つける とる かける しれる 知れる わかる 分かる 出来る 行う
行なう 対する 関する おける 持つ もつ 出る 入る ない 無い よい 良い いい 多い ほしい 欲しい こと 事 もの 物
ため 為 とき 時 ところ 所 よう そう わけ はず つもり うち ほう 方 ほか 他 あと 後 前 中 上 下 内 間 際
等 など 的 さん ちゃん くん 様 氏 たち 人 者 今 今回 以上 以下 以外 場合 全て すべて みんな 皆 それぞれ
とも まま たび 度 もと ふう みたい こちら そちら どちら これ それ あれ どれ ここ そこ 私 僕 自分 何 なに
なん 年 月 日 分 円 点 気 感じ 一つ ひとつ 一方 多く たくさん そんな こんな どんな あんな 同じ なし あり
いま みな なか せい もん うえ ただ ころ ゆえ でる だす える すぎる 本当 実 第 様々 さまざま
"""

_CODES = {
    "english": "en",
    "japanese": "ja",
    "german": "de",
    "french": "fr",
    "spanish": "es",
    "italian": "it",
    "portuguese": "pt",
    "dutch": "nl",
    "russian": "ru",
    "chinese": "zh",
    "korean": "ko",
    "jp": "ja",
}


def language_code(language: str) -> str:
    """`en` for `English`, `en-GB` or `en_US`."""
    name = language.lower().replace("_", "-").partition("-")[0]
    return _CODES.get(name, name)


def languages() -> list[str]:
    """The codes that have a stop list."""
    import stopwordsiso

    return sorted(stopwordsiso.langs())


@cache
def stop_list(code: str) -> frozenset[str]:
    """A language's stop words, in lower case; empty where there is no list."""
    if code == "en":
        return frozenset(_ENGLISH.split())
    if code == "ja":
        return frozenset(_JAPANESE.split()) | stop_list("en")
    import stopwordsiso

    return frozenset(word.lower().replace("ß", "ss") for word in stopwordsiso.stopwords(code))
