"""Business rules. Editing one replaces exactly the views that use it."""

import everview as ev

GOLD_SPEND, SILVER_SPEND = 3_000, 1_500
REORDER_BELOW = 40
WEBMAIL = {"mail.example", "inbox.example"}


@ev.udf
def account_type(email: str) -> str:
    return "personal" if email.rpartition("@")[2].lower() in WEBMAIL else "business"
