task: >-
  看一下 通知.txt，报名哪天截止？按 YYYY-MM-DD 的格式把日期写到 deadline.txt，只写日期。
expect: [deadline.txt]
checks:
  - echo '2025-09-26' | diff -iwB - ../outputs/deadline.txt
