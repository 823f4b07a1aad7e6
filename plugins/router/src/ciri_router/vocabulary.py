"""The English that the router knows. Nouns are listed in the singular."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _words("a an the")
DETERMINERS = ARTICLES | _words("my our your this that these those some all")
PLACES = _words("in into inside within under to on from across")
#: What may follow a noun that ends its phrase: "a skill for", but not "a skill tree".
CONNECTIVES = PLACES | _words(
    """about and around as at based because by called capable dedicated focused for if like named now out over please
    so specialized that then through today using via when where whether which who whose with"""
)
#: Too common to tell one subagent from another.
STOP_WORDS = DETERMINERS | _words(
    """about also am and any are as at be been but by can could d did do does for from get give had has have help how i
    if in into is it its just know like ll looking m me need no not of on or please provide s should so t tell than
    their them then there they to up us use using ve want was we were what when where which who why will with would
    you"""
)

#: What comes before the verb of a polite request.
COURTESIES = _words(
    """about ahead alright also and can ciri could do favor first for go great have hello help hey hi how i i'd i'm
    just kindly let let's lets like love maybe me mind need next now ok okay please pls possible possibly quick quickly
    should so thanks time to try us wanna want was we we'd will wondering would you if"""
)
#: How a remark that sets the scene begins, as against an order.
SCENE_SETTERS = _words(
    "as because each every for good i i'd i'm i've it's my our since thank the there there's to we we're we've"
)
#: After these, a phrase is reported, forbidden or put off.
HEDGES = _words("say says said reads don't dont never not shouldn't unless later")
#: After a phrase, these make it the subject of a statement: "research shows", "look up is broken".
PREDICATES = _words(
    """is isn't are aren't was were has have had shows showed suggests says fails failed doesn't does didn't should
    seems returns throws crashes takes needs works"""
)
#: Orders that change the project, which the main agent carries out itself.
EDITS = _words(
    """add apply bump change commit debug delete deploy edit fix implement install merge migrate patch pin port push
    rebase refactor remove rename replace restart revert rewrite run update upgrade wire"""
)
#: Words that only a programmer uses, of the project or of the world.
PROGRAMMING = _words(
    """debug deprecate fix implement rebase refactor bash c# c++ django docker fastapi flask golang java javascript
    kotlin npm php python react ruby rust sql tailwind typescript vue"""
)

#: These lean on earlier requests wherever they stand in a first sentence.
BACKWARD = _words("again above aforementioned earlier instead previous same too")
PRONOUNS = _words("it that this these those them they their its he she him his her both either one ones")
PERIODS = _words("week weekend month year quarter morning afternoon evening season summer winter")

#: Signs that a question is about the world and not about the project.
WORLDLY = _words(
    """today tomorrow tonight yesterday news price pricing weather market company companies competitor people other
    industry official popular best alternative practice paper study studies article documentation public history
    art trend technique approach approaches"""
)
ONLINE = _words("online internet web")
SITES = _words("website site url page webpage homepage link blog")
TOP_LEVEL_DOMAINS = _words("com org net io dev gov edu ai co uk de fr eu ch nl ca au jp in us app info news tv example")

SOURCE_SUFFIXES = _words(
    "py pyi js jsx ts tsx go rs java kt rb php c h cc cpp cs swift sh sql css scss html vue tf toml yaml yml lock ini"
)
DOCUMENT_SUFFIXES = _words("md rst txt json csv tsv xml pdf doc docx xls xlsx log cfg conf env png jpg ipynb")
#: The project itself, whatever word comes before.
PROJECT = _words("repo repository codebase monorepo localhost readme makefile dockerfile src staging prod")

#: Parts of a program and of the work on it, which seldom mean anything else.
CODE = PROJECT | _words(
    """argument assertion async backend benchmark boolean branch bug cache callback ci class cli codepath column commit
    compiler component config constant constructor coverage crash cron css database db deadlock decorator dependency
    dependencies diff docstring dropdown endpoint enum env exception fixture flaky frontend function getter git
    handler helper implementation import linter lint logger logging method middleware migration mock modal module mypy
    null orm param parameter parser pr pytest regex regression resolver retries retry runtime schema script
    serializer socket stacktrace struct stub subclass syntax test timeout todo traceback typo unittest util validation
    validator variable widget wrapper code"""
)
#: These are a program's parts too, unless something shows that the request is about the world.
CODE_LIKE = CODE | _words(
    """access admin app auth build button call caller changelog change client configuration container controller
    declaration default defined definition deploy deployment directory entry error failing failure field file flag
    flow folder form gateway handled header hook iam id implemented index input interface job key leak line log logic
    login loop memory model object option output package permission pipeline port postgres process production project
    query queue rbac record redis reference replica request response route row server session setting slow state status
    string suite symbol table tag thread token type usage used user value version view vpn warning worker"""
)
#: Before "code", these make it something other than a program's.
OTHER_CODES = _words("qr zip postal post coupon discount promo promotional area dress tax bar airport country")
