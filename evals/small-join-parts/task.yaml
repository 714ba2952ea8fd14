task: >-
  Concatenate the files in the parts folder, in order of their names, into a single manual.txt. Don't add any text of
  your own.
expect: [manual.txt]
checks:
  - diff -ZB /mnt/checks/manual.txt ../outputs/manual.txt
