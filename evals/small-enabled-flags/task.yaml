task: >-
  Which flags in flags.json are enabled? Write their names to enabled.txt, one name per line and nothing else.
expect: [enabled.txt]
checks:
  - LC_ALL=C sort ../outputs/enabled.txt | diff -ZB /mnt/checks/enabled.txt -
