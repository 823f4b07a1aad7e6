"""The English that the router knows."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _words("a an the")
DETERMINERS = ARTICLES | _words("my our your this that these those some all")
#: Too common to tell one subagent from another.
STOP_WORDS = DETERMINERS | _words(
    """about also am and any are as at be been but by can could d did do does for from get give had has have help how i
    if in into is it its just know like ll looking m me need no not of on or please provide s should so t tell than
    their them then there they to up us use using ve want was we were what when where which who why will with would
    you"""
)
#: What may come before the verb of a polite request.
COURTESIES = frozenset(
    _words(", . ! also ciri first great hello hey hi just kindly let's now ok okay please quickly thanks")
    | {"can we", "can you", "could we", "could you", "will you", "would you", "go ahead and", "help me", "thank you"}
    | {f"{a} {b}" for a in ("i want", "i need", "i'd like", "i would like", "we need") for b in ("to", "you to")}
)
#: What may follow a noun that ends its phrase: "a skill for", but not "a skill tree".
CONNECTIVES = _words(
    """about after and around as at because before by called for from if in into like named now on please so that then
    to today using via when which who whose with"""
) | {"based on", "dedicated to", "focused on"}
#: A phrase that ends in one of these waits for its object.
OPEN_ENDS = STOP_WORDS | CONNECTIVES | {"latest"}
#: After a phrase, these make it the subject of a statement: "research shows", "browse to is broken".
PREDICATES = _words("is isn't are aren't was were has does doesn't fails shows suggests")
#: These point at something that was said before.
BACKWARD = _words("above again earlier first it last one ones previous same second that them those too you")
#: A request to do this to an expense report is not one for the subagent that files them.
EDITS = _words("add cancel debug delete fix forget ignore implement refactor remove rename skip stop")

#: Ordinary requests open with these too, so as trigger phrases they can mean several things.
EVERYDAY_PHRASES = frozenset(
    {"look up", "look for", "look into", "search for", "find out", "what's the latest", "check"}
    | {"connect to", "integrate with", "define a new role for"}
)
#: These send a request to the web, unless it goes on to name a part of the project.
WEB_PHRASES = frozenset({"find online", "browse to"})
#: Parts of a project, in the singular.
PROJECT = _words(
    """assertion caller class code codebase component config controller css defined definition directory file flag
    folder function handler helper implementation line localhost logic loop method migration module project repo
    repository route serializer spec table test trace user view worker"""
)
