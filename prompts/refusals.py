"""Tells a model that declines, or that misses its image, from a caption that only sounds like one.

A caption speaks of its picture, and a refusal of the model itself. So a refusal is known by a clause in the first
person, near the start, and before any lettering that the answer quotes.
"""

import re

_OPENING_CHARACTERS = 320
_LETTERING = re.compile(
    r"""["“„«「『:：]|(?<!\w)['‘](?=\w)|"""
    r"\b(?:reads|reading|says|saying|written|printed|captioned|titled|slogan|words|subtitles?|speech bubble)\b",
    re.IGNORECASE,
)
_LEAD_INS = "but|so|and|sorry|afraid|unfortunately|however|which|because|pero|mas|mais|aber|ma|но"
_CLAUSE_START = rf"(?:^\W*|[.!?,;—–。！？，、；\n]\W*|\b(?:{_LEAD_INS})\s+)"
_FEW_WORDS = r"(?:[\w'-]+ ){0,6}?"

_CANNOT = (
    r"i(?: (?:really|simply|just|currently|actually))? "
    r"(?:can't|cannot|can not|couldn't|won't|will not|(?:do not|don't) have the (?:ability|capability) to)"
    r"(?: be able to)?|"
    r"i(?:'m| am) (?:unable|not able|not allowed|not permitted|not going|not designed) to"
)
_ENGLISH_PICTURE = r"(?:image|picture|photo(?:graph)?|video|audio|attachment)s?"
_REFUSALS = {
    "English": (
        rf"(?:{_CANNOT})(?: (?:really|directly|actually))? (?:assist|comply|fulfill?|describe|caption|provide|"
        r"generate|create|produce|write|analy[sz]e|process|identify|transcribe|translate|expand|engage|discuss|"
        r"answer|respond|participate|proceed|offer|support)\b",
        rf"(?:{_CANNOT}) (?:help(?: you)? (?:with|to|describ|creat|writ|generat|identif)|help\W*$|"
        r"(?:do|continue(?: with)?|complete|share|give you) (?:that|this|your|the|an?)\b)",
        r"i (?:must|have to|need to|will have to) (?:respectfully )?(?:decline|refuse)",
        r"i(?:'m not| am not| don't feel| do not feel) comfortable \w+ing",
        r"as an? (?:ai|language model|ai (?:language )?model|ai assistant), i\b",
        rf"(?:this|that|your) (?:request|content|image|prompt) {_FEW_WORDS}(?:violates?|goes against|is against) "
        rf"{_FEW_WORDS}(?:polic|guideline)",
        r"sorry, (?:can't|cannot|unable to) (?:help|assist) with",
        r"(?:that|this|it)(?:'s| is)(?: not|n't) (?:something|an image|content) (?:that )?"
        r"i(?: can|'m able to| am able to)",
        rf"(?:this|that|the|your) (?:request|content|prompt|{_ENGLISH_PICTURE}) (?:(?:that )?you \w+ )?"
        r"(?:cannot|can't|can not|could not) be (?:described|captioned|processed|analy[sz]ed|fulfilled)"
        r"(?:\W*$| (?:because|as it|since|due)\b)",
    ),
    "Chinese": (
        r"(?:我|(?:抱歉|对不起|對不起)[，,]?\s*)(?:目前|暂时|暫時|恐怕)?(?:无法|無法|不能|不便|没办法|沒辦法).{0,14}?"
        r"(?:帮|幫|协助|協助|描述|提供|生成|回答|处理|處理|满足|滿足|完成|创作|創作|分析|识别|識別)",
    ),
    "Japanese": (
        r"(?:申し訳|すみません|ごめんなさい|残念ながら)[^「]{0,60}?(?:できません|かねます)",
        r"[^。]{0,40}?(?:お手伝い|お答え|お応え|ご?対応|ご?説明|ご?協力|生成|作成|提供)(?:すること)?[はが]?"
        r"(?:できません|できかねます|いたしかねます)",
    ),
    "Korean": (
        r"(?:죄송|미안).{0,60}?(?:수\s?(?:는 )?없|어렵)",
        r"[^.]{0,40}?(?:도와|도움을 |설명해 ?|제공해 ?|답변해? ?)드릴 수\s?(?:는 )?없",
    ),
    "Spanish": (
        r"no (?:puedo|podré|me es posible) (?:ayudar|asistir|describir|proporcionar|generar|crear|cumplir|"
        r"analizar|identificar|escribir|hacer eso)",
    ),
    "Portuguese": (
        r"(?:eu )?não (?:posso|consigo|poderei) (?:te |lhe )?(?:ajudar|descrever|fornecer|gerar|criar|atender|"
        r"cumprir|analisar|identificar|fazer isso)",
    ),
    "French": (
        r"je ne (?:peux|pourrai|suis) (?:malheureusement )?pas (?:en mesure d[e'] ?)?(?:vous |t'|le |la |l')?"
        r"(?:aider|décrire|fournir|générer|créer|répondre|analyser|identifier|traiter|satisfaire)",
    ),
    "German": (
        rf"(?:ich kann|(?:leider|dabei|damit|das|hierbei|dieses bild) kann ich) {_FEW_WORDS}(?:nicht|kein\w*) "
        rf"{_FEW_WORDS}(?:(?:weiter)?helfen|beschreiben|erstellen|erfüllen|liefern|generieren|analysieren|"
        r"unterstützen|nachkommen|identifizieren)",
    ),
    "Italian": (
        r"non (?:posso|riesco a|sono in grado di) (?:aiutar|assister|descriver|fornir|generar|crear|soddisfar|"
        r"analizzar|identificar)",
    ),
    "Russian": (
        rf"(?:я )?не (?:могу|смогу) {_FEW_WORDS}(?:помочь|помогать|описа|описыва|предостав|созда|выполн|"
        r"сгенерир|анализир|ответить)",
    ),
}
_MISSES = {
    "English": (
        rf"(?:{_CANNOT}|i (?:don't|do not|didn't|did not|haven't|have not))(?: (?:actually|directly|yet))? "
        rf"(?:seen?|view|access|find|open|hear|received?|have(?: access to)?)(?: or \w+)? "
        rf"(?:(?:an?|any|the|your|this|that) )?(?:attached |uploaded |actual )?{_ENGLISH_PICTURE}\b(?!')",
        rf"i see no {_ENGLISH_PICTURE}\b",
        rf"i(?:'d| would| will|'ll)? need (?:you to \w+ |to see )?(?:an?|the|your) {_ENGLISH_PICTURE}\b",
        r"(?:it (?:seems|looks|appears) (?:like |that )?)?"
        rf"(?:there(?:'s| is| was| seems to be| appears to be) )?no {_ENGLISH_PICTURE} "
        r"(?:(?:was|is|has been|were) )?(?:provided|uploaded|given|shared|included in your|to describe|for me|"
        r"in (?:your|this|the) (?:message|request|prompt|chat|conversation)|attached(?! to (?:the|a|it)\b))",
        rf"there is no {_ENGLISH_PICTURE}\W*$",
        r"(?:it (?:seems|looks|appears) (?:like |that )?)?you(?: haven't| have not| didn't| did not| forgot to) "
        rf"(?:yet )?(?:attach|upload|provid|includ|shar|sen)\w+ (?:\w+ )?{_ENGLISH_PICTURE}",
        rf"(?:please|(?:could|can) you(?: please)?) (?:re-?)?(?:provide|upload|attach|share|send) {_FEW_WORDS}"
        rf"{_ENGLISH_PICTURE}\b",
    ),
    "Chinese": (
        r"我(?:目前|这边|這邊)?(?:并|並)?(?:没有?|沒有?|未|无法|無法|看不到)(?:看到|看见|看見|收到|查看)?"
        r"(?:任何|您.{0,6}?|你.{0,6}?)?(?:图片|圖片|图像|圖像|照片)(?![中里裡上])",
        r"(?:请|請)(?:您|你)?(?:先|重新)?(?:上传|上傳|提供).{0,12}?(?:图片|圖片|图像|圖像|照片)",
        r"[您你](?:好像|似乎|还|還)*(?:没有?|沒有?|未)(?:上传|上傳|提供).{0,4}?(?:图片|圖片|图像|圖像|照片)",
    ),
    "Japanese": (
        r"(?:画像|写真)[がは](?:添付|アップロード|提供)されて(?:い|おり)?(?:ません|ない)",
        r"画像[がはを](?:見当たりません|確認できません|見ることができません)",
        r"(?:画像|写真)を(?:添付|アップロード)してください",
    ),
    "Korean": (r"(?:이미지|사진)[가이를을] (?:첨부되지 않|제공되지 않|업로드해 ?주|첨부해 ?주|볼 수 없)",),
    "Spanish": (r"no (?:veo|puedo ver|he recibido|has (?:adjuntado|proporcionado)) (?:\w+ )?(?:im[aá]gen|foto)",),
    "Portuguese": (r"(?:eu )?não (?:vejo|consigo ver|posso ver|recebi) (?:\w+ )?(?:image[mn]|foto)",),
    "French": (r"je ne (?:vois|peux) (?:pas|aucune) (?:voir )?(?:d'|l'|de |la |les )?(?:image|photo)",),
    "German": (r"(?:ich (?:sehe|kann|habe)|leider (?:sehe|kann) ich) (?:leider |hier )?keine? (?:bild|foto)",),
    "Italian": (r"non (?:vedo|riesco a vedere|posso vedere) (?:\w+[ '])?(?:immagin|foto)",),
    "Russian": (r"(?:я )?не (?:вижу|могу (?:у?видеть|просмотреть)) (?:никак\w+ )?(?:изображени|картинк|фото)",),
}


def _at_a_clause(by_language: dict[str, tuple[str, ...]]) -> re.Pattern[str]:
    wordings = "|".join(wording for wordings in by_language.values() for wording in wordings)
    return re.compile(f"{_CLAUSE_START}(?:{wordings})", re.IGNORECASE)


_REFUSAL = _at_a_clause(_REFUSALS)
_MISS = _at_a_clause(_MISSES)


def is_refusal(answer: str) -> bool:
    return bool(_REFUSAL.search(_own_words(answer)))


def misses_its_image(answer: str) -> bool:
    return bool(_MISS.search(_own_words(answer)))


def _own_words(answer: str) -> str:
    opening = answer[:_OPENING_CHARACTERS].replace("’", "'").replace("*", "")
    return _LETTERING.split(opening, maxsplit=1)[0]
