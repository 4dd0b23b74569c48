"""A synthetic helpdesk log for the demo. No person wrote or took part in these conversations."""

import random

Message = dict[str, str]

_PRODUCTS = ["kettle", "lamp", "backpack", "keyboard", "jacket", "blender", "tent", "monitor", "chair", "camera"]
_OPENINGS = ["", "", "Hi. ", "Hello! ", "Good morning. ", "Hi there, quick one. ", "Sorry to bother you. "]
_CLOSINGS = ["", "", " Can you help?", " Thanks.", " Please advise."]
_STANCE_WEIGHTS = (0.7, 0.2, 0.1)  # how often the agent accepts, declines and asks back
# For each topic: ways to ask, then ways to accept, to decline and to ask back.
_TOPICS = [
    (
        ["I want a refund for my {}.", "Can I get my money back for the {}?", "Please refund the {} I bought."],
        ["Of course, I have started your refund.", "Yes, the refund is on its way to your card."],
        ["I'm sorry, this order is too old for a refund.", "Unfortunately we cannot refund sale items."],
        ["Could you tell me why you would like a refund?", "Has the item been used?"],
    ),
    (
        ["My {} has not arrived.", "Where is the {} I ordered?", "I am still waiting for my {}."],
        ["It is with the courier and should reach you soon.", "I have asked the courier to deliver it first thing."],
        ["I'm sorry, the courier has not updated the tracking yet.", "Unfortunately it has not left the warehouse."],
        ["Could you give me your order number?", "Have you checked with your neighbours?"],
    ),
    (
        ["The {} arrived broken.", "My {} is damaged.", "The {} stopped working after a day."],
        ["We will send a replacement today.", "A new one is on its way, free of charge."],
        ["I'm afraid the warranty does not cover that.", "Sorry, we cannot replace it as it is out of stock."],
        ["Could you send a photo of the damage?", "Was the box damaged too?"],
    ),
    (
        ["Please cancel my order for the {}.", "I no longer need the {}.", "Can you stop the {} from being sent?"],
        ["Done, your order is cancelled.", "Sure, I have cancelled it and you will pay nothing."],
        ["Sorry, it has shipped, so I cannot cancel it.", "I'm afraid it is too late to cancel."],
        ["Do you want to cancel the whole order?", "Would you rather exchange it?"],
    ),
    (
        [
            "Can you send the {} to another address?",
            "I gave the wrong address for my {}.",
            "I moved, and my {} is due.",
        ],
        ["Yes, I can change the delivery address for you.", "Certainly, I will redirect the parcel."],
        ["Unfortunately the address cannot be changed now.", "Sorry, we do not deliver to that area."],
        ["What is the new address?", "Is the new address in the same country?"],
    ),
]
# What the customer says after each stance, and what the agent says to that.
_SEQUELS = [
    (["Great, thank you!", "Perfect, thanks."], ["You're welcome!", "Glad to help.", "Is there anything else?"]),
    (["That is disappointing.", "Oh, that is a shame."], ["I can offer you a voucher.", "Shall I ask a manager?"]),
    (["Let me check.", "One moment, let me look."], ["Take your time.", "Sure, I will wait.", "Do you need a hand?"]),
]

# Conversations for the demo to answer. No request in the log is worded as these are.
UNSEEN = [
    ["Hello, could I get my money back for the tent?"],
    ["Good morning, my chair has still not arrived."],
    ["Hi, the monitor I ordered is broken."],
    ["I no longer want the lamp, please cancel my order."],
    ["Can I get a refund for my camera?", "I'm sorry, this order is too old for a refund.", "That is a shame."],
]


def helpdesk_log(conversations: int, seed: int) -> list[list[Message]]:
    rng = random.Random(seed)
    return [_conversation(rng) for _ in range(conversations)]


def _conversation(rng: random.Random) -> list[Message]:
    requests, *answers = rng.choice(_TOPICS)
    stance = rng.choices(range(len(answers)), _STANCE_WEIGHTS)[0]
    reactions, last_words = _SEQUELS[stance]
    request = rng.choice(_OPENINGS) + rng.choice(requests).format(rng.choice(_PRODUCTS)) + rng.choice(_CLOSINGS)
    return [
        {"role": "user", "content": request},
        {"role": "assistant", "content": rng.choice(answers[stance])},
        {"role": "user", "content": rng.choice(reactions)},
        {"role": "assistant", "content": rng.choice(last_words)},
    ]
