task: >-
  We renamed Notely to Jotbox. Replace the name everywhere in guide.md, change nothing else, and save it as
  guide-new.md.
expect: [guide-new.md]
checks:
  - diff -ZB /mnt/checks/guide-new.md ../outputs/guide-new.md
