import sys

import numpy as np
import pytest

from torchtopics.data import Lexicon
from torchtopics.errors import InputError
from torchtopics.text import chinese
from torchtopics.text.stoplists import commonest, languages, stop_list
from torchtopics.text.words import Pipeline

SENTENCES = {
    "en": "We talked about the garden and the soil with a friend, but it was not what they had in mind",
    "de": "Wir haben mit den Nachbarn über das Wetter gesprochen und die Kinder sind nicht in der Schule",
    "fr": "Nous avons parlé de la pluie avec les voisins et ils ne sont pas dans une école pour le moment",
    "es": "El trabajo y el empleo son un problema del estado, y la verdad es que el poder no lo ve",
    "it": "Il governo e la regione non sono in grado di trovare un accordo per il lavoro che manca",
    "nl": "Wij hebben met de buren over het weer gesproken en de kinderen zijn niet op een school",
    "ru": "Он сказал, что война и деньги это не то, о чём мы думали, но для всех на свете так было",
    "pl": "To nie jest tak, że praca się kończy, ale po wojnie na wsi było jak dawniej dla ludzi",
}
NOUNS = {
    "en": "man woman people war work state money right left mine back",
    "de": "mann frau männer frauen rechte linke recht mensch menschen ordnung wissen macht würde jahr zeit ehe kraft",
    "fr": "homme femme état travail guerre argent droite gauche pouvoir personne or été valeur parole gens",
    "es": "hombre mujer trabajo empleo estado verdad poder guerra dinero derecha izquierda país tiempo cuenta",
    "pt": "homem mulher trabalho estado poder guerra dinheiro direita esquerda povo sistema apoio valor",
    "it": "uomo donna lavoro stato stati governo ministro paese vita casa guerra destra sinistra potere",
    "nl": "man vrouw mensen werk staat weer recht oorlog geld",
    "sv": "man kvinna människor arbete rätt höger vänster krig",
    "ru": "война россия деньги человек люди жизнь мир работа женщина мужчина правда время дело стали",
    "uk": "війна україна гроші людина мати час рік",
    "pl": "pan pani praca wojna prawo rok ludzie",
    "tr": "kadın adam iş insan devlet savaş para yüz",
    "ar": "رجل امرأة حرب عمل دولة الله علي امام",
    "hi": "घर काम लोग सरकार देश",
    "ko": "사람 시간 여자 남자 일 돈",
    "zh": "人 工作 问题 国家 人民 战争 社会",
    "ja": "人 円 女 男 仕事",
}


@pytest.mark.parametrize("code", NOUNS)
def test_stop_lists_keep_nouns(code):
    assert not stop_list(code) & set(NOUNS[code].split())


def test_every_language_of_the_first_rules_has_a_list_that_the_rules_can_match():
    import stopwordsiso

    assert set(languages()) == set(stopwordsiso.langs())
    cutter = Pipeline(spaced=True).cutter
    for code in languages():
        assert len(commonest(code)) >= 10
        assert all(set(cutter.words(word)) <= stop_list(code) for word in stop_list(code) if "'" not in word), code


def test_german_and_spanish_subject_words(count):
    sentence = "Der Mann und die Frau sagen, dass Menschen ein Recht auf Ordnung und Wissen haben"
    assert count([sentence] * 9, language="de").vocabulary == ["frau", "mann", "menschen", "ordnung", "recht", "wissen"]
    assert {"trabajo", "empleo", "estado", "verdad", "poder"} <= set(count([SENTENCES["es"]], language="es").vocabulary)


@pytest.mark.parametrize("code", SENTENCES)
def test_one_language_is_taken_for_itself_alone(code, count):
    assert count([SENTENCES[code]] * 3, lemmas=False).pipeline.languages == (code,)


@pytest.mark.parametrize("codes", ["en de", "de en", "en fr", "es en", "fr de", "it nl", "ru en", "pl de"])
def test_two_languages_get_both_lists(codes, count):
    main, other = codes.split()
    texts = [SENTENCES[main]] * 60 + [SENTENCES[other]] * 15
    alone = {
        word for code in (main, other) for word in count([SENTENCES[code]], language=code, lemmas=False).vocabulary
    }
    for language in ("auto", f"{main}+{other}"):
        corpus = count(texts, language=language, lemmas=False)
        assert (corpus.pipeline.languages, set(corpus.vocabulary)) == ((main, other), alone)


@pytest.mark.parametrize("code", ["de", "fr", "ru"])
def test_a_language_is_found_by_few_function_words_if_they_abound(code, count):
    corpus = count(["We saw the garden and the soil and the seed"] * 60 + [SENTENCES[code]] * 25, lemmas=False)
    assert set(corpus.pipeline.languages) == {"en", code}


def test_a_noun_of_one_language_survives_the_list_of_the_other(count):
    english = "The man went to the war with a hat, and it was not what they had in mind"
    texts = [english] * 30 + [f"{SENTENCES['de']}, aber man war da"] * 30
    assert {"man", "war", "hat"} <= (words := set(count(texts, lemmas=False).vocabulary))
    assert not {"die", "der", "the"} & words


def test_documents_that_mix_their_languages_lose_both_kinds_of_function_word(count):
    rng, words = np.random.default_rng(0), f"{SENTENCES['en']} {SENTENCES['de']}".split()
    corpus = count([" ".join(rng.choice(words, 12)) for _ in range(200)], lemmas=False)
    assert not (stop_list("en") | stop_list("de")) & set(corpus.vocabulary)


def test_chinese_is_cut_and_loses_its_function_words(count, bags, capfd):
    corpus = count(["我们的经济在2010年增长了百分之三(图)", "他喜欢猫和足球比赛，也买了iPhone4"])
    assert corpus.pipeline.language == "zh"
    assert {"经济", "增长", "喜欢", "猫", "iphone4"} <= set(corpus.vocabulary)
    assert not {"我们", "的", "了", "他", "图", "2010", "年"} & set(corpus.vocabulary)
    lexicon = Lexicon.from_json(Lexicon.of(corpus).to_json())
    assert bags(lexicon.corpus(["猫的经济"])) == [{"猫": 1, "经济": 1}]
    assert [piece for piece, _ in lexicon.tokens("猫的经济")] == ["猫", "的", "经济"]
    assert capfd.readouterr() == ("", "")


def test_a_users_chinese_tokens_get_the_list(count):
    words = [f"词{n}" for n in range(90)]
    corpus = count([[*words[n : n + 9], "，", "的了在是和也"[n % 6]] for n in range(60)])
    assert set(corpus.vocabulary) <= set(words)


def test_chinese_beside_japanese(count):
    corpus = count(["猫が走った。", "我们的经济在今年增长了很多，因为市场的需求一直都非常强"])
    assert corpus.pipeline.languages == ("ja", "zh")
    assert {"走る", "经济", "市场"} <= set(corpus.vocabulary)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (
            ["经济 市场 增长 的 报告 ， 中华人民共和国", "足球 比赛 的 结果"] * 2 + ["经济 的 增长"] * 9,
            {"中华人民共和国", "足球"},
        ),
        (["猫 が 公園 で 走る 。", "スマートフォン を 買い まし た"], {"猫", "公園", "スマートフォン"}),
        (["ฉัน ชอบ เรียน ภาษา และ ดนตรี"], {"ภาษา", "ดนตรี"}),
    ],
)
def test_text_that_is_cut_by_spaces_needs_no_extra(texts, words, count, monkeypatch):
    monkeypatch.setattr(chinese, "content_words", None)
    monkeypatch.setattr("torchtopics.text.japanese.content_words", None)
    corpus = count(texts)
    assert words <= set(corpus.vocabulary)
    assert not {"的", "が", "まし", "และ", "，", "。"} & set(corpus.vocabulary)
    assert Lexicon.from_json(Lexicon.of(corpus).to_json()).corpus(texts).fingerprint() == corpus.fingerprint()


def test_chinese_without_the_extra(count, monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    chinese._segmenter.cache_clear()
    with pytest.raises(InputError, match=r"extra `zh`.*pip install"):
        count(["我喜欢学习自然语言处理"])
