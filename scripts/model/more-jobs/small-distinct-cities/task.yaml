task: >-
  发货.csv 里一共出现了多少个不同的城市？重复的只算一次，把个数用阿拉伯数字写进 城市数.txt，别的不用写。
expect: [城市数.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/城市数.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 11) < 0.001)
    "
