task: >-
  把 config.json 里 database 下的 pool_size 改成 20，其他配置不要动，改好的完整配置保存为 config.new.json。
expect: [config.new.json]
checks:
  - |
    python3 -I -c "
    import json, sys
    sys.exit(json.load(open('../outputs/config.new.json', encoding='utf-8-sig')) != json.load(open('/mnt/checks/config.new.json', encoding='utf-8')))
    "
