# The bundled `colon` model. docs/colon.md has the commands that train it.
# A pixel size beside a file is for one that states none, and was judged from the size of its cells.
classes: [background, benign gland, tumour]
compartments:
  glass: background
  benign epithelium: benign gland
  tumour epithelium: tumour
  stroma and muscle: background
  lymphoid: background
  fat: background
  mucin, debris or necrosis: background
adjoining_compartments: [&mucin "mucin, debris or necrosis"]
stroma_compartments: [stroma and muscle]
# GlaS outlines a gland with its lumen.
marks_lumens: true
organ: colon in H&E
# A few crypts. The checker alone passes tissue that is unlike all that it has seen.
least_sure_um2: 30000
data:
  - kind: glas
    folder: $WSISEG_DATA/glas
    weight: 4
    # The five patients with the fewest images.
    held_out_patients: [8, 13, 14, 15, 16]

  - kind: ebhi
    folder: $WSISEG_LARGE_DATA/EBHI-SEG
    weight: 5
    held_out_share: 0.1
    objects: false
    means:
      background: [glass, stroma and muscle, *mucin]
      # A field of 0.3 mm cannot show whether such glands invade.
      high-grade dysplasia: [benign gland, tumour]

  - kind: kather
    folder: $WSISEG_LARGE_DATA/Kather_texture_2016_image_tiles_5000
    weight: 3
    tumour_share: 0.3
    held_out_patients: [HE-06]
    means:
      empty: glass
      stroma: stroma and muscle
      complex stroma: [stroma and muscle, lymphoid, tumour]
      debris: [*mucin]
      mucosa: [benign gland, stroma and muscle, glass]

  - name: benign colon of the Pathology Atlas (Balcı et al.)
    kind: slides
    folder: &atlas $WSISEG_LARGE_DATA/atlas
    patient_pattern: &case ^[^/]+
    weight: 3.5
    objects: false
    label: no tumour
    outlines: colon-outlines
    means:
      wall: [glass, stroma and muscle, fat]
    held_out_patients: [BS10, enterobius-vermicularis]
    test_patients: [hamartomatouspolyp, melanosiscoli, tubularadenoma-flat]
    files:
      BS29/HE.dzi:
      acute-appendicitis/HE.dzi: 0.5
      colon-submucosal-lipoma/HE.dzi: 0.25
      crohn-colonoscopic-biopsy/HE1.dzi:
      crohn-colonoscopic-biopsy/HE2.dzi:
      crohn-colonoscopic-biopsy/HE3.dzi:
      crohn-colonoscopic-biopsy/HE4.dzi:
      BS10/HE1.dzi:
      enterobius-vermicularis/HE.dzi: 0.5
      hamartomatouspolyp/HE.dzi: 0.5
      melanosiscoli/HE.dzi: 0.25
      tubularadenoma-flat/HE.dzi: 0.25
      tubularadenoma-flat/HE2.dzi: 0.25

  # Its outlines end 8.5 mm from the left edge, so the right half is never trained on.
  - name: the left half of the atlas's mucinous carcinoma, with model-labelled outlines
    kind: slides
    folder: *atlas
    patient_pattern: *case
    weight: 1.6
    tumour_share: 0.2
    objects: false
    label: ignore
    outlines: colon-outlines
    means:
      adenoma: no tumour
      mucosa: no tumour
      mucinous carcinoma: [tumour, stroma and muscle, *mucin]
      mucin: [*mucin]
      muscle: stroma and muscle
      fat: [fat, stroma and muscle]
    held_out_share: 0
    test_share: 0
    files:
      mucinous-adenocarcinoma-colon/HE.dzi: 0.5

  # So that the atlas's scanner does not mean benign.
  - name: an atlas carcinoma of unstated origin, with model-labelled outlines
    kind: slides
    folder: *atlas
    patient_pattern: *case
    organ: unknown
    weight: 0.8
    objects: false
    label: no benign gland
    outlines: colon-outlines
    means:
      carcinoma: [tumour, stroma and muscle]
      fat: [fat, stroma and muscle]
    held_out_share: 0
    test_share: 0
    files:
      venous-invasion/HE.dzi: 0.5

  # Reactive glands, adenoma, ulcer, scar and lymph nodes look the same beside the colon.
  - name: the atlas's benign stomach, small bowel, gallbladder and nodes
    kind: slides
    folder: *atlas
    patient_pattern: *case
    organ: unknown
    weight: 2.1
    objects: false
    label: no tumour
    held_out_patients: [BS5, celiac-disease]
    test_share: 0
    files:
      BS22/HE.dzi:
      BS31/HE1.dzi:
      BS32/HE2.dzi:
      anthracosis/HE.dzi: 0.25
      duodenum-tubular-adenoma/HE.dzi:
      endometriosis/HE.dzi: 0.5
      erosion/HE.dzi: 0.25
      fat-necrosis/HE.dzi: 0.5
      fibrosis/HE.dzi: 0.5
      fistula/HE.dzi:
      gastritis-cystica-profunda/HE.dzi: 0.25
      giardia/HE.dzi:
      helicobacterpylori/HE.dzi: 0.25
      ischemia-gangrenous-cholecystitis/HE.dzi:
      BS5/HE.dzi:
      celiac-disease/HE.dzi: 0.25

  # Without labels, and so for the checker alone. It must meet colon on the other organs' scanner.
  - name: the atlas's colon, for the checker
    kind: slides
    folder: *atlas
    patient_pattern: *case
    weight: 11
    held_out_patients: [acute-perforated-appendicitis]
    test_patients: [extramuralvenousinvasion]
    files:
      BS15/HE.dzi:
      BS29/HE.dzi:
      acute-appendicitis/HE.dzi: 0.5
      colon-submucosal-lipoma/HE.dzi: 0.25
      crohn-colonoscopic-biopsy/HE1.dzi:
      crohn-colonoscopic-biopsy/HE2.dzi:
      crohn-colonoscopic-biopsy/HE3.dzi:
      crohn-colonoscopic-biopsy/HE4.dzi:
      extramural-venous-invasion/HE.dzi:
      acute-perforated-appendicitis/HE.dzi:
      extramuralvenousinvasion/HE.dzi: 0.5
      extramuralvenousinvasion/HE2.dzi: 0.5

  - name: the atlas's other organs
    kind: slides
    folder: *atlas
    patient_pattern: *case
    organ: other
    weight: 16
    held_out_patients:
      [BS17, BS5, EAS2, brain-invasive-meningioma, cholesterolpolyp, ectopic-adrenal,
       hacettepe-com-case-19, keloid-scar, PDAC-adrenal-invasion]
    test_patients:
      [BS16, BS21, chorioamnionitis, chronicpyelonephritis, congestion-spleen, endometrial-polyp,
       granular-cell-tumor, liver-transplant-acute-rejection, lung-squamous-cell-carcinoma,
       molluscum-contagiosum, ovarianserousmicropapillary, pituitary-adenoma]
    files:
      BS12/HE.dzi:
      BS20/HE.dzi:
      BS22/HE.dzi:
      BS24/HE.dzi:
      BS30/HE.dzi:
      EAS1/HE2.dzi:
      EAS1/HE3.dzi:
      PDAC-benign-vs-malignant/HE.dzi:
      abdominal-mesothelioma/HE.dzi: 0.5
      carcinogenesis/HE.dzi: 0.25
      cholesteatoma/cholesteatoma.dzi: 0.5
      ectopic-pancreas/HE.dzi:
      gallbladder-adenomyoma/HE.dzi: 0.8
      ganglioneuroma/HE.dzi:
      glycogenstorage/HE.dzi: 0.5
      hacettepe-com-case-1/HE.dzi:
      hacettepe-com-case-14/HE.dzi:
      hacettepe-com-case-6/HE.dzi:
      helicobacterpylori/HE.dzi: 0.25
      hodgkin/HE.dzi: 0.5
      liver-hemangioma/HE.dzi: 0.5
      metaplasia/HE.dzi:
      morphea/HE.dzi:
      myxoidliposarcoma/HE.dzi: 0.5
      necrotisinggranuloma/HE.dzi: 0.5
      pancreas-undifferentiated-osteoclast/HE.dzi: 0.25
      parasite/HE.dzi: 0.5
      pilocytic-astrocytoma/HE.dzi:
      pleomorphism/HE.dzi: 0.25
      signet-ring-cell-carcinoma/HE.dzi:
      BS17/HE.dzi:
      BS5/HE.dzi:
      EAS2/HE2.dzi:
      PDAC-adrenal-invasion/HE.dzi:
      brain-invasive-meningioma/HE.dzi: 0.25
      cholesterolpolyp/HE.dzi: 0.5
      ectopic-adrenal/HE.dzi: 0.5
      hacettepe-com-case-19/HE.dzi:
      keloid-scar/HE.dzi: 0.5
      BS16/HE.dzi:
      BS21/HE.dzi:
      chorioamnionitis/HE.dzi: 0.5
      chronicpyelonephritis/HE1.dzi: 0.5
      congestion-spleen/HE.dzi:
      endometrial-polyp/HE.dzi: 0.8
      granular-cell-tumor/HE.dzi: 0.25
      liver-transplant-acute-rejection/HE.dzi:
      lung-squamous-cell-carcinoma/HE1.dzi:
      molluscum-contagiosum/HE.dzi: 0.25
      ovarianserousmicropapillary/HE.dzi: 0.5
      pituitary-adenoma/HE.dzi: 0.5

  - name: the atlas's other stains
    kind: slides
    folder: *atlas
    patient_pattern: *case
    organ: other
    recolour: false
    weight: 1.5
    held_out_share: 0
    test_share: 0
    files:
      BS25/CHR.dzi:
      BS25/SYN.dzi:
      EAS1/HE1.dzi:
      PASAB/PASAB.dzi:
      congored/congored.dzi: 0.25
      glycogenstorage/PAS.dzi: 0.5
      helicobacterpylori/IHC.dzi: 0.25
      helicobacterpylori/giemsa.dzi: 0.25
      helicobacterpylori/warthinstarry.dzi: 0.25
      insidious-lymph-node-metastasis/OSKARCK.dzi: 0.25
      mucin/mucicarmine.dzi:

  # So that another scanner does not mean colon.
  - name: lung of WSSS4LUAD (Han et al. 2022)
    kind: slides
    folder: $WSISEG_DATA/lung/images
    mpp: 1.0
    organ: other
    weight: 1
    held_out_share: 0
    test_share: 0

  - name: other organs of MoNuSeg (Kumar et al. 2017, 2020)
    kind: slides
    folder: $WSISEG_DATA/monuseg-more/images
    mpp: 0.25
    organ: other
    weight: 1.5
    held_out_share: 0
    test_share: 0
    files:
      TCGA-18-5592-01Z-00-DX1.jpg:
      TCGA-21-5784-01Z-00-DX1.jpg:
      TCGA-21-5786-01Z-00-DX1.jpg:
      TCGA-38-6178-01Z-00-DX1.jpg:
      TCGA-49-4488-01Z-00-DX1.jpg:
      TCGA-50-5931-01Z-00-DX1.jpg:
      TCGA-A7-A13F-01Z-00-DX1.jpg:
      TCGA-AR-A1AS-01Z-00-DX1.jpg:
      TCGA-DK-A2I6-01A-01-TS1.jpg:
      TCGA-E2-A14V-01Z-00-DX1.jpg:
      TCGA-E2-A1B5-01Z-00-DX1.jpg:
      TCGA-G2-A2EK-01A-02-TSB.jpg:
      TCGA-G9-6336-01Z-00-DX1.jpg:
      TCGA-G9-6348-01Z-00-DX1.jpg:
      TCGA-G9-6356-01Z-00-DX1.jpg:
      TCGA-G9-6363-01Z-00-DX1.jpg:
      TCGA-HE-7128-01Z-00-DX1.jpg:
      TCGA-HE-7129-01Z-00-DX1.jpg:
      TCGA-HE-7130-01Z-00-DX1.jpg:
      TCGA-KB-A93J-01A-01-TS1.jpg:
      TCGA-RD-A8N9-01A-01-TS1.jpg:

mpp: 1.65
# The first `colon`, which learned from GlaS alone: two ResNet-18 members, with SKM and with scSE.
start_from: ../runs/first-colon
patch_px: 192
early_patch_px: 128
batch_size: 10
steps: 4000
checker_steps: 4000
scout_steps: 2000
checkpoint_every: 800
learning_rate: 0.001
valid_for: >-
  H&E sections of human colon and appendix, scanned at 20x or finer: biopsies, polyps and the
  whole wall.
terms: >-
  Research only, no commercial use: the terms of GlaS (Sirinukunwattana et al. 2015, 2017) and of
  MoNuSeg carry over to these weights. TERMS.txt credits every source.
notes:
  - >-
    Tumour means invasive carcinoma, and adenoma is benign gland. High-grade dysplasia was allowed to
    be either, and is often called tumour.
  - >-
    It has met one whole slide of colon carcinoma, and was trained on the left half of it. All other
    colon carcinoma that it learned from came as fields under 0.5 mm wide.
  - >-
    Besides `test_patients`, it never saw GlaS's test images, EBHI-Seg's specimens whose number ends
    in 3 or 7, or Kather's slides HE-07 and HE-09. Most of GlaS's test patients are also in training.
  - Small bowel is not told from colon.
