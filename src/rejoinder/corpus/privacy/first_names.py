"""Common first names, which make "I'm Sarah" an introduction where "I'm Deaf" is none. The list is model-written."""

FIRST_NAMES = frozenset(
    """aaron abdul abigail adam adrian adriana ahmad ahmed aisha alan albert alberto alejandra alejandro alessandra
    alessandro alex alexander alexandra alexandre alexis ali alice alicia alison amanda amelia amir amit amy ana andrea
    andreas andrew andré andrés andy angela anita anja ann anna anne annie anthony antoine antonio antónio arjun arthur
    ashley barbara bart beatriz becky ben benjamin bernd beth betty bob brandon brenda brian bruno camille carl carla
    carlos carmen carol carolina caroline catherine charles charlie charlotte chiara chloe chloé chris christina
    christine christopher claire clara claudia colin connor craig cristina cynthia daan dan daniel daniela danielle
    danny dave david davide deborah debbie denise dennis diana diane diego dimitri dirk dominic donald donna dylan
    eduardo edward elena eleanor elisa elizabeth ella ellen emily emma eric erik erin ethan eva fabio fatima federico
    felix fernanda fernando fiona florian francesca francesco francisco françois gabriel gabriela gary gemma george
    georgia giovanni giulia giuseppe graham greg hannah hans harry hassan heather helen helena henry holly hugo ian
    ibrahim ines inês ingrid irene isabel isabella isabelle ivan ivo jack jacob jacques jake james jamie jan jane janet
    jason javier jean jeff jennifer jenny jeremy jeroen jess jessica jill jim jo joan joana joanna joe john jonas
    jonathan jorge jose joseph josh joshua josé joão juan julia julian julie julien justin jürgen karen karin karl kate
    katharina katherine kathy katie keith kelly ken kevin kim klaus kyle lars laura lauren lea leah lena leo leon liam
    lily linda lisa lorenzo louis louise luca lucas lucia lucy lucía luis luke lukas léa maarten manuel marc marco
    marcus margaret maria marie marina mario mark marta martin martina mary maría matt matteo matthew matthias max megan
    mehmet melanie melissa mia michael michel michelle miguel mike mohamed mohammed monica monika muhammad nadia nancy
    naomi natalie natasha nathalie nathan neil nick nicola nicolas nicole niels nina noah nora oliver olga olivia
    olivier omar orla oscar owen pablo paola paolo patricia patrick paul paula pedro peter petra phil philip philippe
    pierre pieter priya rachel rafael rahul raj rebecca ricardo richard rita robert roberto robin rosa ruth ryan sabine
    sally sam samantha samuel sandra sanne sara sarah scott sean sebastian sergio sharon silvia simon simone sofia
    sophia sophie stefan stefano stephanie stephen steve steven susan susanne sven teresa thomas tiago tim tina tobias
    tom tony tracy tyler ursula valentina vanessa victor victoria vincent wei wendy willem william wolfgang yasmin yuki
    yusuf zoe""".split()
)
