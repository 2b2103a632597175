"""`make test`: runs the tiers in turn, and ends with one summary of them.

| Module | Contents |
|---|---|
| results | Reads what pytest, cmocka and libFuzzer have recorded. |
| summary | A tier's verdict, and the table of all. |
"""
