task: >-
  Show rooms.csv as a Markdown table, with the same columns and rows in the same order, in rooms.md.
expect: [rooms.md]
checks:
  - grep -qE -- '-:? *\| *:?-' ../outputs/rooms.md
  - grep '|.*[[:alnum:]]' ../outputs/rooms.md | tr -d ' *\r' | sed 's/^|//; s/|$//; s/|/,/g' | diff -iw ../uploads/rooms.csv -
