"""Words each fault code for a file's sender, who knows nothing of the loader or its config."""

from dataclasses import replace

from loader.model.frozen import frozen

_RESEND = "send it again under the same name"


@frozen
class Explanation:
    title: str
    remedy: str
    shows_problems: bool = False
    """Whether the sender also sees each fault's `problem`. Off where that may name other people's files."""

    def for_folder(self) -> "Explanation":
        """Adds that a corrected file of a folder loads only when the marker comes again."""
        then = f"{_RESEND}, followed by the folder's marker or manifest"
        return replace(self, remedy=self.remedy.replace(_RESEND, then))


def _in_file(title: str, remedy: str, shows_problems: bool = True) -> Explanation:
    """Explains a fault in the file's own bytes, which its sender can correct."""
    return Explanation(title, f"{remedy}, and {_RESEND}.", shows_problems)


OUR_FAULT = Explanation(
    "The cause may be on our side",
    "You need not send it again, unless we ask you to.",
)
"""The explanation of every code that is not listed below."""

EXPLANATIONS = {
    "bad_rows": _in_file("Some rows cannot be read", "Correct the lines that are listed"),
    "check_failed": Explanation(
        "It does not pass a check", f"Correct the file, and {_RESEND}. If it is right as it is, tell us."
    ),
    "corrupt_file": _in_file("It is cut off or damaged", "Export the whole file"),
    "bad_encoding": _in_file("Its text is in an unclear encoding", "Save it as UTF-8"),
    "habit_changed": _in_file("It is written otherwise than earlier files", "Export it as those were"),
    "ambiguous_date": _in_file("Its dates can be read in two ways", "Write dates as 2025-12-31"),
    "ambiguous_number": _in_file(
        "Its numbers can be read in two ways", "Write numbers as 1234.50, with no thousands mark"
    ),
    "ambiguous_layout": _in_file(
        "Its layout is unclear", "Keep one row of column names, and below it nothing but rows of data"
    ),
    "stray_values": _in_file(
        "A column of numbers or dates has a few words in it", "Leave a cell empty where it has no value"
    ),
    "bad_header": _in_file("Its header cannot be used", "Start it with one row that names each column"),
    "wrong_format": _in_file("It is not in the agreed format", "Export it in the agreed format"),
    "unsupported_format": _in_file(
        "Its format cannot be read",
        "Save it as CSV, JSON, XML, Parquet, Avro, ORC or a workbook, with no password",
    ),
    "encrypted": _in_file("It cannot be decrypted", "Encrypt it to the agreed key", shows_problems=False),
    "bad_signature": _in_file(
        "It lacks a valid signature", "Sign it with the agreed key", shows_problems=False
    ),
    "no_members": _in_file(
        "The archive lacks the expected files", "Pack the agreed files", shows_problems=False
    ),
    "julian_calendar": _in_file("It has dates in the Julian calendar", "Write it in the Gregorian calendar"),
    "file_too_large": Explanation(
        "It is too large to be read", "Send it as several smaller files.", shows_problems=True
    ),
    "too_many_files": Explanation("Its folder has too many files", "Send fewer, larger files."),
    "row_too_large": _in_file(
        "One row is too long", "Look there for a quote or bracket that is never closed"
    ),
    "missing_column": _in_file("A column is missing", "Add the column"),
    "statement_failed": Explanation(
        "Its rows could not be stored",
        "The cause may be a value in it, or on our side. Wait to hear from us.",
    ),
    "new_column": _in_file("It has an unexpected column", "Leave the column out"),
    "own_column": _in_file("A column has a reserved name", "Rename the column"),
    "duplicate_column": _in_file("Two columns have one name", "Rename one of them"),
    "bad_column_name": _in_file("A column's name cannot be used", "Rename the column"),
    "unsupported_type": _in_file("A column's type cannot be stored", "Write the column as text"),
    "too_many_columns": _in_file(
        "It has too many columns", "Keep to the agreed columns", shows_problems=False
    ),
    "mixed_files": _in_file(
        "Its files have unlike columns", "Give them all the same columns", shows_problems=False
    ),
    "likely_rename": Explanation(
        "A column seems to be renamed",
        f"Tell us if the change is intended. If not, restore the name, and {_RESEND}.",
        shows_problems=True,
    ),
    "duplicate_key": _in_file("Some rows have the same key", "Keep one row for each key"),
    "null_key": _in_file("A row has no key", "Give every row its key"),
    "null_time": _in_file("A row does not say when it changed", "Give every row a time"),
    "path_conflict": _in_file("A column disagrees with the file's path", "Correct the column"),
    "delete_brake": Explanation(
        "It would remove unusually many rows",
        f"Tell us if it is complete. If not, export all of it, and {_RESEND}.",
    ),
    "likely_part": Explanation(
        "It seems to be one part of several", "Tell us whether it adds to the file before it, or replaces it."
    ),
    "out_of_order": Explanation(
        "It came out of the order of its date", "Tell us whether it is meant to count."
    ),
    "far_ahead": Explanation(
        "Its name or a row is dated far ahead", "Tell us if the date is right. If not, send it corrected."
    ),
    "log_reset": Explanation(
        "Its log positions and times disagree", "Tell us whether the source's log was reset."
    ),
    "later_snapshot": Explanation(
        "It is a second snapshot", "Tell us whether it replaces the changes before it."
    ),
    "unavailable_value": Explanation("A row with a new key lacks a value", "Send that row again, whole."),
    "truncate": Explanation(
        "It empties the source table", "Tell us whether that is intended.", shows_problems=True
    ),
    "duplicate": Explanation(
        "It is a copy of a file that was loaded", "Tell us whether it is meant to count again."
    ),
    "resent": Explanation(
        "A file of this name was loaded before", "Tell us whether this one takes its place."
    ),
    "overwritten": Explanation(
        "It was replaced or deleted before it was read", "Send it again under a new name."
    ),
    "bad_name": Explanation(
        "Its name cannot be understood", "Check the name and any date in it, and send it again."
    ),
    "files_after_marker": Explanation(
        "Files came after the folder was marked complete", "Send the marker again once the folder is whole."
    ),
    "reused_files": Explanation(
        "Some of its files are still those of the last delivery",
        "Send those files again, or tell us that they have not changed.",
        shows_problems=True,
    ),
    "manifest_mismatch": Explanation(
        "It is not what the manifest says",
        "Send a corrected file, or a corrected manifest.",
        shows_problems=True,
    ),
    "bad_manifest": _in_file("The manifest cannot be used", "Correct the manifest"),
    "missing_files": Explanation(
        "The manifest lists files that are missing",
        "Send them, or a corrected manifest.",
        shows_problems=True,
    ),
    "no_marker": Explanation(
        "Its delivery is not marked complete", "Send the folder's marker or manifest, after all of its files."
    ),
    "no_table": Explanation(
        "No file of this name is expected", "Check its name and its folder against those agreed."
    ),
}

IN_ANOTHER_FILE = Explanation(
    "Another file of the same delivery has a fault",
    "This file is loaded with the others, once that one is corrected.",
)

SET_ASIDE = Explanation(
    "Some rows were left out", "Correct the lines that are listed, and agree with us how to send them."
)
WARNING = Explanation(
    "It was loaded in spite of a check", "Please look into it. If the file is wrong, tell us."
)

NOT_NEEDED = {
    "duplicate": "The same file was loaded before.",
    "superseded": "A later upload of the same name took its place.",
    "no_rows": "It has no rows.",
    "empty_folder": "Its delivery has no files to load.",
    "skipped": "We have chosen not to load it.",
    "undone": "It was loaded, and its rows were later taken out again.",
}
