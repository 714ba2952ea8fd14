task: >-
  水果.txt 每行是一种水果，麻烦按原来的顺序转成一个 JSON 字符串数组，保存为 fruits.json。
expect: [fruits.json]
checks:
  - |
    python3 -I -c "
    import json, sys
    sys.exit(json.load(open('../outputs/fruits.json', encoding='utf-8-sig')) != json.load(open('/mnt/checks/fruits.json', encoding='utf-8')))
    "
