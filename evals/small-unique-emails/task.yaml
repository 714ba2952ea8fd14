task: >-
  signups.txt has some addresses more than once. Give me mailing.txt with each address only once, one per line.
expect: [mailing.txt]
checks:
  - LC_ALL=C sort ../outputs/mailing.txt | diff -ZB /mnt/checks/mailing.txt -
