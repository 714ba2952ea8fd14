task: >-
  Add a last column, title, to loans.csv by matching book_id against books.csv. Save it as titled.csv.
expect: [titled.csv]
checks:
  - diff -wB <(sort /mnt/checks/titled.csv) <(sed -E 's/^\xEF\xBB\xBF|"|\.0+\b//g' ../outputs/titled.csv | sort)
