task: >-
  Sort race.csv by seconds, fastest first, into results.csv. Keep the header and the columns as they are.
expect: [results.csv]
checks:
  - sed -E 's/^\xEF\xBB\xBF|"|\.0+\b//g' ../outputs/results.csv | diff -wB /mnt/checks/results.csv -
