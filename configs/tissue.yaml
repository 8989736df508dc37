# The bundled detector of tissue and artefacts:  wsiseg train configs/tissue.yaml --out runs/tissue
# `python -m benchmarks.public_data` fetches its data.
method: tissue
data:
  - name: H&E of the Pathology Atlas (Balcı et al.)
    folder: &atlas $WSISEG_LARGE_DATA/atlas
    files: ["*/HE.dzi", "*/HE[0-9].dzi"]
    mpp: 0.5
    weight: 7
    held_out: [BS10/*, BS17/*, enterobius-vermicularis/*, hacettepe-com-case-19/*, keloid-scar/*]
    # The test cases of `colon`, on which this is tested too.
    leave_out:
      [hamartomatouspolyp/*, melanosiscoli/*, tubularadenoma-flat/*, mucinous-adenocarcinoma-colon/*,
       extramuralvenousinvasion/*, BS16/*, BS21/*, chorioamnionitis/*, chronicpyelonephritis/*,
       congestion-spleen/*, endometrial-polyp/*, granular-cell-tumor/*, molluscum-contagiosum/*,
       liver-transplant-acute-rejection/*, lung-squamous-cell-carcinoma/*,
       ovarianserousmicropapillary/*, pituitary-adenoma/*]

  - name: other stains of the Pathology Atlas
    folder: *atlas
    files:
      [BS25/CHR.dzi, BS25/SYN.dzi, EAS2/CD20.dzi, EAS2/CD34.dzi, EAS2/JMS.dzi, PASAB/PASAB.dzi,
       congored/congored.dzi, glycogenstorage/PAS.dzi, glycogenstorage/PASD.dzi,
       helicobacterpylori/IHC.dzi, helicobacterpylori/giemsa.dzi, metaplasia/trypsin.dzi,
       mucin/mucicarmine.dzi]
    mpp: 0.5
    h_and_e: false
    held_out: [glycogenstorage/*]

  - name: thumbnails with pen (Schüffler et al. 2021)
    folder: $WSISEG_LARGE_DATA/pen-thumbnails
    # Those that end in 0 or 5 are for the test.
    files: ["*[1-46-9].jpg"]
    held_out: ["*[05]1.jpg"]
    # A slide's width over a thumbnail's.
    mpp: 25
    pen: true
    weight: 1.5
steps: 19000
terms: Apache-2.0, as the program. Both sets of slides are under the MIT licence.
