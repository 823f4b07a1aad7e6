"""The English that the router knows. Nouns are listed in the singular."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _words("a an the")
DETERMINERS = ARTICLES | _words("my our your this that these those some all")
QUANTIFIERS = _words("any each every many more other others rest everything anything something")
PLACES = _words("in into inside within under to on from across")
#: What may follow a noun that ends its phrase: "a skill for", but not "a skill tree".
CONNECTIVES = PLACES | _words(
    """about and around as at based because by called capable dedicated focused for if like named now out over please so
    specialized that then through today using via when where whether which who whose with"""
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
    """about ahead alright also and can ciri could do favor first for go great have hello help hey hi how i i'd i'm just
    kindly let let's lets like love maybe me mind need next now ok okay please pls possible possibly quick quickly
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
    """add apply bump change commit debug delete deploy edit fix implement install merge migrate parse patch pin port
    push rebase refactor remove rename replace restart revert rewrite run update upgrade wire"""
)
LANGUAGES = _words("bash c# c++ golang java javascript kotlin php python ruby rust sql typescript")
#: Words that only a programmer uses, of the project or of the world.
PROGRAMMING = LANGUAGES | _words(
    """render dataclass dashboard pagination broken debug deprecate fix implement rebase refactor django docker fastapi
    flask npm react tailwind vue"""
)

#: How a request for a specialist's kind of work begins, as against a report that something is wrong.
ASKING = _words(
    """can could would will please i i'd i'm i've we my help hi hello hey let's what how where when which who is are do
    does any analyse analyze answer assess audit book calculate check compare compose convert count create describe
    design draft draw estimate evaluate explain export extract fetch file find generate get give identify list locate
    look make plan play prepare process proofread provide read recommend reconcile research retrieve review scan
    schedule search send show suggest summarise summarize teach tell track translate triage write"""
)

#: These lean on earlier requests wherever they stand in a first sentence.
BACKWARD = _words("again above aforementioned earlier further instead previous same too")
PRONOUNS = _words("it that this these those them they their its he she him his her both either one ones")
PAST = _words("just found said wrote made did ran gave built got saw")
PERIODS = _words("week weekend month year quarter morning afternoon evening season summer winter")

#: Signs that a question is about the world, even if it is about programming.
WORLDLY = _words(
    """today news pricing competitor companies industry official popular practice alternative paper studies article
    documentation internet web law regulation"""
)
#: Matters of the world, unless a program is mentioned with them.
EVERYDAY = _words(
    """tomorrow tonight yesterday price cost weather forecast market history population capital hours flight train score
    recipe review meaning benefit effect risk exchange stock election people world lyrics best cheapest nearest trend
    art"""
)
#: Where a new skill or the like may be added "to".
HOMES = _words("ciri project repo harness library collection")
JOBS = _words("review reviewer manager audit auditor triage analyst engineer expert writer")
SERVICES = _words("api service account workspace")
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
    dependencies diff docstring dropdown endpoint enum env exception fixture flaky frontend function getter git handler
    helper implementation import linter lint logger logging method middleware migration mock modal module mypy null orm
    param parameter parser pr pytest regex regression resolver retries retry runtime schema script serializer socket
    stacktrace struct stub subclass syntax test timeout todo traceback typo unittest util validation validator variable
    widget wrapper code"""
)
#: Tools of the trade. To name one is to speak of a program, not of the world or a service.
TOOLING = _words(
    """ansible babel cargo celery cmake cors cypress elasticsearch eslint gradle graphql grpc helm jest kafka kubernetes
    lodash maven memcached mongo mongodb mysql nginx opentelemetry pip postgres postgresql pre-commit prettier prisma
    rabbitmq redis redux ruff sqlalchemy sqlite ssh storybook terraform tox vite vitest webpack websocket"""
)
#: These are a program's parts too, unless something shows that the request is about the world.
AMBIGUOUS = _words(
    """access adapter admin alias app array artifact attribute auth batch blame broker build bundle bus button call
    caller change changelog client configuration container controller convention cookie daemon declaration default
    defined definition deploy deployment deprecated dev develop directory duplicate entry error event executable
    existing export failing failure field file flag flow folder form gateway generic guard handled hang hardcoded hash
    header hook host iam id implemented index input instance integration interface job key lambda layer layout leak
    legacy line listener loader lock log logic login logout loop main manager mapping master memory missing model
    namespace node object obsolete option origin outdated output package page pattern payload permission pipeline
    playbook plugin pointer pool port process production project promise prop property proxy query queue rbac record
    recursion reducer refactoring reference replica request response role route router row scheduler screen seed
    selector serialization server service session setter setting shim shutdown signature signup skipped slow spec stack
    stale startup stash state status store stream string suite symbol table tag template thread token trace tree type
    uncommitted unused upstream usage used user value vendor version view vpn warning worker"""
)
CODE_LIKE = CODE | TOOLING | PROGRAMMING | AMBIGUOUS
#: Before "code", these make it something other than a program's.
OTHER_CODES = _words("qr zip postal post coupon discount promo promotional area dress tax bar airport country")
