task: >-
  Hi! I can't remember where the bookbinding workshop is being held. Can you check programme.txt and put the room
  number, and nothing else, in room.txt?
expect: [room.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/room.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 317) < 0.001)
    "
